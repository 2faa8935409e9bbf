// Reads a patch as Git writes it. A line ends at "\n" only: a file may hold any other line break.

const FILE_START = "\ndiff --git ";
const ESCAPES = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
// The octal escapes of one UTF-8 character, or any other single escape.
const ESCAPE = /\\3[0-3]\d\\2\d\d|\\3[45]\d(?:\\2\d\d){2}|\\36\d(?:\\2\d\d){3}|\\\d{3}|\\./g;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;

/** A file's path → its part of the patch. */
export function partsByPath(patch) {
  const parts = new Map();
  for (const part of `\n${patch}`.split(FILE_START).slice(1)) {
    const path = pathOf(part);
    // A file that became a link has two parts.
    parts.set(path, parts.has(path) ? parts.get(path) + FILE_START + part : part);
  }
  return parts;
}

function pathOf(part) {
  const renamed = part.match(/\nrename to ([^\n]*)/)?.[1];
  if (renamed) return unquoted(renamed);
  // The name is there twice, and may hold spaces.
  const [names] = part.split("\n", 1);
  return unquoted(names.slice((names.length + 1) / 2)).slice("b/".length);
}

/** Bytes that are not UTF-8 become `\xe9`, as in the API's list of files. */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  return name.slice(1, -1).replace(ESCAPE, (escape) => {
    if (escape.length === 2) return ESCAPES[escape[1]] ?? escape[1];
    const bytes = escape.replace(/\\(\d{3})/g, (_, octal) => `%${parseInt(octal, 8).toString(16).padStart(2, "0")}`);
    try {
      return decodeURIComponent(bytes);
    } catch {
      return bytes.replaceAll("%", "\\x");
    }
  });
}

/** A part's rows: `{sign, text, before, after}` with line numbers, or `{note}`. */
export function rowsOf(part) {
  const rows = [];
  let before, after;
  for (const line of part.split("\n")) {
    const [sign, hunk] = [line[0], line.match(HUNK)];
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      rows.push({ note: line });
    } else if (line.startsWith("diff --git ")) before = undefined;
    else if (before === undefined) {
      if (line === "GIT binary patch") return [...rows, { note: "Binary, or not UTF-8, so it is not shown." }];
      if (/^(old|new) mode |^new file mode 120000/.test(line)) rows.push({ note: line.endsWith("120000") ? "A link" : line });
    } else if (sign === "\\") rows.push({ note: "No line break at the end" });
    else if (sign) rows.push({ sign, text: line.slice(1), before: sign !== "+" && before++, after: sign !== "-" && after++ });
  }
  return rows;
}
