import { account } from "../api/account.js";
import { send } from "../api/http.js";
import { h } from "../lib/dom.js";
import { form } from "../ui/actions.js";
import { field, textInput } from "../ui/inputs.js";
import { notice } from "../ui/parts.js";

export function brand() {
  return [h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 }), h("span", "midflight")];
}

export function signInPage(problem) {
  const input = textInput({ type: "password", required: true });
  const signIn = async () => {
    const token = input.value.trim();
    await send("GET", "v1/me", { token });
    account.token = token;
    location.reload();
  };
  return h("main.sign-in", h("div.card.stack",
    h("div.brand", brand()),
    h("h1", "Sign in"),
    h("p.muted", "Open the link that ", h("code", "midflight up"), " prints, or paste a token."),
    problem && notice("warn", problem),
    form(signIn, field("Token", input), h("button.button.primary.grow", "Sign in"))));
}
