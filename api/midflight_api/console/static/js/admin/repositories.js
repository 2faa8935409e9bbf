import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { namedOptions } from "../ui/inputs.js";
import { timeAgo } from "../ui/parts.js";
import { choiceField, scriptField, textField, wide } from "./fields.js";
import { addLink, adminList } from "./list.js";
import { recordPage } from "./record.js";

export function repositoryList(page) {
  return adminList(page, "/repositories", {
    title: "Repositories",
    about: "A session can start from one of these, and publish its work there as a branch.",
    action: addLink("New repository", "#/admin/repositories?new"),
    none: ["No repositories yet", "Register a Git repository, and each session on it gets a checkout of its own."],
    columns: {
      Repository: ({ name }) => h("a.clipped", { href: path`#/admin/repositories/${name}` }, name),
      Updated: ({ updated_at }) => timeAgo(updated_at),
      Address: ({ url }) => h("span.mono.clipped", { title: url }, url),
      "Starts from": ({ default_ref }) => default_ref && h("span.clipped", default_ref),
      Credential: ({ credential }) => credential && h("span.clipped", credential.secret),
    },
  }).nodes;
}

export async function repositoryForm(page, name) {
  const secrets = namedOptions("None", await api.all("/secrets"));
  const asSecret = { toText: ({ secret }) => secret, fromText: (secret) => ({ secret }) };
  return recordPage(page, name, {
    collection: "repositories",
    noun: "repository",
    about: "The Git server is first asked when a session needs it.",
    example: "shop",
    blank: { branch_prefix: "midflight/" },
    sections: {
      "Where it is": {
        url: wide(textField("Address", "HTTPS, SSH or a path on the workers, without a password.", { required: true, placeholder: "https://git.example.com/shop.git" })),
        credential: wide(choiceField("Credential", secrets, "A secret that holds a token, user:password, or an SSH private key.", asSecret)),
      },
      "Each session's checkout": {
        default_ref: textField("Starts from", "A branch, tag or commit.", { placeholder: "The default branch" }),
        branch_prefix: textField("Branch prefix", "Every published branch starts with this.", { required: true }),
        setup: wide(scriptField("Setup command", "Runs once in each new checkout, such as npm ci.")),
      },
    },
    removal: "No new session can start from it. Nothing changes on its Git server.",
  });
}
