import { useQueryClient } from "@tanstack/react-query";
import { createClient } from "graphql-ws";
import { useEffect, useState } from "react";
import { recall } from "./stored";

const QUERY = "subscription ($run: String!, $after: Int!) { events(run: $run, after: $after) { cursor } }";
const PACE_MS = 400;
const RETRY_MS = 1000;

/** Reads a run again as its log grows, and after every reconnection. Returns whether the server is connected. */
export function useFollowing(run: string, newest: number) {
  const client = useQueryClient();
  const [connected, setConnected] = useState(true);
  const [start] = useState(newest);
  useEffect(() => {
    // The same object is sent on each reconnection, so the subscription resumes from its cursor.
    const variables = { run, after: start };
    let [stale, reading] = [false, false];
    const timer = setInterval(async () => {
      if (!stale || reading) return;
      [stale, reading] = [false, true];
      await Promise.all(["read", "outline"].map((kind) => client.invalidateQueries({ queryKey: [kind] })));
      reading = false;
    }, PACE_MS);
    const socket = createClient({
      url: new URL("graphql", location.href).href.replace(/^http/, "ws"),
      connectionParams: () => ({ token: recall("token") }),
      retryAttempts: Infinity,
      shouldRetry: () => true,
      retryWait: () => new Promise((resolve) => setTimeout(resolve, RETRY_MS)),
      on: {
        closed: () => setConnected(false),
        connected: (_socket, _payload, again) => {
          setConnected(true);
          if (again) client.invalidateQueries({ predicate: ({ queryKey }) => queryKey[0] !== "trace" });
        },
      },
    });
    socket.subscribe<{ events: { cursor: number } }>(
      { query: QUERY, variables },
      {
        next: ({ data }) => {
          variables.after = data?.events.cursor ?? variables.after;
          stale = true;
        },
        error: () => setConnected(false),
        complete: () => setConnected(false),
      },
    );
    return () => {
      clearInterval(timer);
      socket.dispose();
    };
  }, [client, run, start]);
  return connected;
}
