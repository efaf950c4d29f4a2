import { useQuery } from "@tanstack/react-query";
import { createContext, use } from "react";
import type { Details, Outline, Recording } from "../generated/records";
import type { Moment, Trace } from "./trace";

/** Where a trace comes from: the server, or the file itself. */
export interface TraceSource {
  id: string;
  outline(classifier: string, after: number): Promise<Outline>;
  details(seq: number): Promise<Details>;
  blob(name: string): Promise<unknown>;
}

export interface Scope {
  source: TraceSource;
  trace: Trace;
  cursor: number;
  select(moment: Moment): void;
}

export const ScopeContext = createContext<Scope | null>(null);
export const useScope = () => use(ScopeContext) as Scope;

export function useDetail(seq: number) {
  const { source, trace } = useScope();
  // A decision's weights come from its version's last head, so they are read again after a refit.
  const refits = trace.marks.findLast((mark) => mark.type === "refit")?.seq;
  return useQuery({
    queryKey: ["trace", source.id, "detail", seq, refits],
    queryFn: async () => {
      const { events, questions } = await source.details(seq);
      if (!events[seq]) throw new Error("This event is outside the exported range.");
      return { ...events[seq], questions };
    },
    placeholderData: (earlier) => (earlier?.event.seq === seq ? earlier : undefined),
    staleTime: Infinity,
  });
}

/** Blobs are named by their content, so they never change. */
export function useBlobs<T>(names: string[]) {
  const { source } = useScope();
  return useQuery({
    queryKey: ["trace", source.id, "blobs", names],
    queryFn: () => Promise.all(names.map((name) => source.blob(name) as Promise<T>)),
    staleTime: Infinity,
  });
}

async function part<T>(name: string): Promise<T> {
  const packed = document.getElementById(name)?.textContent;
  if (!packed) throw new Error("This event is outside the exported range.");
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export async function openRecording() {
  const recording = await part<Recording>("recording");
  const source: TraceSource = {
    id: "file",
    outline: (classifier) => part(`outline:${recording.classifiers.indexOf(classifier)}`),
    details: (seq) => part(`details:${Math.floor(seq / recording.chunk)}`),
    blob: (name) => part(`blob:${name}`),
  };
  return { recording, source };
}
