import { useMemo, useSyncExternalStore } from "react";

/** Values in the browser's local storage. Where that is refused or full, they last as long as the page. */
const unsaved = new Map<string, string | null>();
const changes = new EventTarget();
addEventListener("storage", () => changes.dispatchEvent(new Event("change")));

function text(key: string) {
  try {
    return unsaved.has(key) ? unsaved.get(key) : localStorage.getItem(`cyclotron/${key}`);
  } catch {
    return null;
  }
}

function parse<T>(json: string | null | undefined): T | undefined {
  try {
    return json ? JSON.parse(json) : undefined;
  } catch {
    return undefined;
  }
}

export const recall = <T>(key: string) => parse<T>(text(key));

export function store(key: string, value: unknown) {
  const json = value === undefined ? null : JSON.stringify(value);
  try {
    if (json) localStorage.setItem(`cyclotron/${key}`, json);
    else localStorage.removeItem(`cyclotron/${key}`);
    unsaved.delete(key);
  } catch {
    unsaved.set(key, json);
  }
  changes.dispatchEvent(new Event("change"));
}

function subscribe(changed: () => void) {
  changes.addEventListener("change", changed);
  return () => changes.removeEventListener("change", changed);
}

export function useStored<T>(key: string) {
  const json = useSyncExternalStore(subscribe, () => text(key));
  return useMemo(() => parse<T>(json), [json]);
}
