// The English text is the key to its translation.
import { SENTENCES } from "../zh/sentences.js";
import { TEXTS } from "../zh/texts.js";
import { WORDS } from "../zh/words.js";
import { Cell } from "./cell.js";

const CHINESE = new Map(Object.entries({ ...TEXTS, ...WORDS }));
const STORED = "haulway.language";

export const language = new Cell(
  localStorage.getItem(STORED) ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en"),
);
export const inChinese = () => language.value === "zh-CN";

export function setLanguage(code) {
  localStorage.setItem(STORED, code);
  language.set(code);
}

/** Marks a text in a table, to be translated when it is shown. */
export const text = (english) => english;

/** A text of the form "one|many" goes by `values.count`. */
export function t(english, values = {}) {
  const forms = ((inChinese() && CHINESE.get(english)) || english).split("|");
  return forms.at(values.count === 1 ? 0 : -1).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// In a pattern, {0} stands for a name, which is kept, and {~0} for a clause, which is translated in turn.
const PATTERNS = Object.entries(SENTENCES).map(([english, chinese]) => {
  const source = english.replace(/[.*+?^$()|[\]\\]/g, "\\$&").replace(/\{~?\d\}/g, "(.+?)");
  return [new RegExp(`^${source}$`), chinese];
});

/** What the server says is English. A sentence that fits no pattern is shown as it came. */
export function said(sentence) {
  if (!inChinese() || !sentence || sentence.length > 1000) return sentence;
  return translated(sentence) ?? named(sentence) ?? sentence;
}

/** Many refusals are a device's name and a clause. */
function named(sentence) {
  const [, name, clause] = /^(\S+) (.+)$/.exec(sentence) ?? [];
  const chinese = clause && translated(clause);
  return chinese ? `${name} ${chinese}` : null;
}

function translated(sentence) {
  for (const [pattern, chinese] of PATTERNS) {
    const found = pattern.exec(sentence)?.slice(1);
    if (found)
      return chinese
        .replace(/\{(~?)(\d)\}/g, (_, clause, at) => (clause ? said(found[at]) : found[at]))
        .replace(/它(?=\w)/g, "它 ");
  }
  return null;
}
