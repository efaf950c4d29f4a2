import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import "./page.css";
import "./common/controls.css";
import "./common/display.css";
import "./components/components.css";
import { RecordingPage } from "./trace/RecordingPage";
import { App } from "./workspace/App";

// The server is usually on this machine, and a file needs none, so what the browser thinks of the network is ignored.
const options = { networkMode: "always", retry: false } as const;
const client = new QueryClient({ defaultOptions: { queries: options, mutations: options } });

const root = document.getElementById("root") as HTMLElement;
function onUncaughtError(error: unknown) {
  reportError(error);
  root.className = "page problem";
  root.textContent = `This page has failed (${error}). Reload it: drafts and unsent reviews are kept.`;
}

createRoot(root, { onUncaughtError }).render(
  <QueryClientProvider client={client}>
    {document.getElementById("recording") ? <RecordingPage /> : <App />}
  </QueryClientProvider>,
);
