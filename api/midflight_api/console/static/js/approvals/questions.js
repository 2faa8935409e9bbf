// The fields of an agent's questions. They are named by position, since the agent chooses the ids.

import { h } from "../lib/dom.js";
import { textInput } from "../ui/inputs.js";

export function questionFields(questions, disabled) {
  return questions.map(({ question, options, multiple }, index) => {
    // Where there is one answer, the last thing that the user did is it.
    const keepOnly = ({ target, currentTarget }) => {
      for (const other of currentTarget.elements) {
        if (other.type === "radio") other.checked = other === target;
        else if (other !== target) other.value = "";
      }
    };
    const own = options.length ? "Another answer" : "Your answer";
    return h("fieldset.question", { disabled, oninput: multiple ? null : keepOnly },
      h("legend", question),
      options.map(({ label, description }) => h("label.check",
        h("input", { type: multiple ? "checkbox" : "radio", name: `answer-${index}`, value: label }),
        h("span", h("strong", label), " ", h("span.muted", description)))),
      textInput({ name: `answer-${index}`, "aria-label": own, placeholder: own }));
  });
}

/** A question's id → its answers, from the form's data. */
export function readAnswers(questions, typed) {
  return Object.fromEntries(questions.map(({ id, question }, index) => {
    const answers = typed.getAll(`answer-${index}`).map((answer) => answer.trim()).filter(Boolean);
    if (!answers.length) throw new Error(`“${question}” has no answer yet.`);
    return [id, answers];
  }));
}
