// Characters that would hide, or reorder, what a person is reviewing. Tabs and the joiners of emoji are left alone.
const INVISIBLE = /[^\P{Cc}\t]|[\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu;

/** One line of a file, or a file's name, with each such character spelled out. */
export function revealed(text) {
  return text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0);
    // Unicode has a picture for each of the first 32.
    return code < 32 ? String.fromCodePoint(0x2400 + code) : `⟨U+${code.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}
