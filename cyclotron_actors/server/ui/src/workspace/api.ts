import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { initGraphQLTada, type TadaDocumentNode } from "gql.tada";
import { type DocumentNode, print } from "graphql";
import type { introspection } from "../generated/graphql";
import type { Records } from "../generated/records";
import { recall, store } from "./stored";

/** Results and variables are typed from the server's schema, and its scalars from the Python records. */
export const graphql = initGraphQLTada<{
  introspection: introspection;
  scalars: Records & { JSON: unknown; DateTime: string };
  disableMasking: true;
}>();

/** The server answered, and the same request would get the same answer. Any other error leaves the outcome unknown. */
export class Refusal extends Error {}
const PASSING = ["Unavailable", "StorageError", "StoreLocked"];

async function call(path: string, init: RequestInit = {}) {
  const headers = { Authorization: `Bearer ${recall("token")}`, ...init.headers };
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) store("token", undefined);
  const json = response.headers.get("Content-Type")?.includes("json");
  const message = json ? (await response.json()).message : await response.text();
  throw new ([400, 413].includes(response.status) ? Refusal : Error)(
    message || `The server answered ${response.status}.`,
  );
}

export async function request<R, V>(document: TadaDocumentNode<R, V>, variables: V, signal?: AbortSignal): Promise<R> {
  const body = JSON.stringify({ query: print(document as DocumentNode), variables });
  const headers = { "Content-Type": "application/json" };
  const { data, errors } = await (await call("graphql", { method: "POST", headers, body, signal })).json();
  if (errors?.length) throw new (PASSING.includes(errors[0].extensions?.code) ? Error : Refusal)(errors[0].message);
  return data;
}

export async function upload(file: File): Promise<string> {
  const response = await call(`uploads?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
  return (await response.json()).upload;
}

export async function download(path: string) {
  const href = URL.createObjectURL(await (await call(`exports/${path}`)).blob());
  Object.assign(document.createElement("a"), { href, download: path.split("/").slice(1).join("-") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `crypto.randomUUID` is missing from a page that came over plain HTTP from another machine. */
export const newId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("-");

export function useRead<R, V>(document: TadaDocumentNode<R, V>, variables: V, everyMs?: number) {
  return useQuery({
    queryKey: ["read", print(document as DocumentNode), variables],
    queryFn: () => request(document, variables),
    refetchInterval: everyMs,
  });
}

/** The last command keeps its id until the server answers, so trying it again, even after a reload, does it once. */
export function useCommand<R, V extends { requestId: string }>(
  document: TadaDocumentNode<R, V>,
  done?: (result: R) => void,
) {
  const client = useQueryClient();
  return useMutation({
    mutationFn: async (variables: Omit<V, "requestId">) => {
      const intent = print(document as DocumentNode) + JSON.stringify(variables);
      const unanswered = recall<{ intent: string; requestId: string }>("command");
      const requestId = unanswered?.intent === intent ? unanswered.requestId : newId();
      store("command", { intent, requestId });
      try {
        const result = await request(document, { ...variables, requestId } as V);
        store("command", undefined);
        return result;
      } catch (error) {
        if (error instanceof Refusal) store("command", undefined);
        throw error;
      }
    },
    onSuccess: async (result) => {
      await client.invalidateQueries({ queryKey: ["read"] });
      done?.(result);
    },
  });
}
