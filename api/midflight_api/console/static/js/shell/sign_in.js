import { account } from "../api/account.js";
import { send } from "../api/http.js";
import { findIssuer, goToIssuer } from "../api/issuer.js";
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
    account.signIn({ token });
    location.reload();
  };
  const hint = h("p.muted", "Open the link that ", h("code", "midflight up"), " prints, or paste a token.");
  const offerIssuer = (issuer) => issuer && hint.replaceWith(
    form(goToIssuer, [], h("button.button.primary.grow", `Sign in with ${new URL(issuer).host}`)),
    h("p.muted", "Or paste a token."));
  // The health watch explains a server that does not answer.
  findIssuer().then(offerIssuer, () => {});
  return h("main.sign-in", h("div.card.stack",
    h("div.brand", brand()),
    h("h1", "Sign in"),
    problem && notice("warn", problem),
    hint,
    form(signIn, field("Token", input), h("button.button.primary.grow", "Sign in"))));
}
