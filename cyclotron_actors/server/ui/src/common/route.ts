import { useMemo, useSyncExternalStore } from "react";

/** The address after # holds all that a link needs to bring back the same view. */
export type Route = Partial<Record<string, string>>;

export const hrefOf = (route: Route) =>
  `#${new URLSearchParams(Object.entries(route).filter((entry): entry is [string, string] => Boolean(entry[1])))}`;

function subscribe(changed: () => void) {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

/** The route, and a function that changes some of its parts. */
export function useRoute() {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  const route: Route = useMemo(() => Object.fromEntries(new URLSearchParams(hash.slice(1))), [hash]);
  return [route, (changes: Route) => location.assign(hrefOf({ ...route, ...changes }))] as const;
}
