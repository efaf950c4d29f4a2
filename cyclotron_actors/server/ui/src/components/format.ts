/** A figure that is undefined is a dash, never a zero. */
export const percent = (share: number | null | undefined, digits = 0) =>
  share == null || Number.isNaN(share) ? "–" : `${(share * 100).toFixed(digits)}%`;

export const count = (n: number, noun?: string) =>
  n.toLocaleString("en") + (noun ? ` ${noun}${n === 1 ? "" : "s"}` : "");

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** Classifiers and labels are named by users, so "constructor" must not find what every object inherits. */
export const own = <T>(record: Record<string, T> | null | undefined, key: string) =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;
