import { useEffect } from "react";
import { Masthead } from "../common/Masthead";
import { hrefOf, useRoute } from "../common/route";
import { sentence } from "../components/format";
import { Comparisons } from "./Comparisons";
import { Cyclotrons } from "./Cyclotrons";
import { Card, Form, Input } from "./forms";
import { ItemLists } from "./ItemLists";
import { useSender } from "./outbox";
import { RunPage } from "./RunPage";
import { Runs } from "./Runs";
import { System } from "./System";
import { store, useStored } from "./stored";
import "./workspace.css";

const PAGES = { runs: Runs, cyclotrons: Cyclotrons, items: ItemLists, comparisons: Comparisons, system: System };

export function App() {
  const [{ token: given, ...route }] = useRoute();
  const token = useStored<string>("token");
  useSender();
  // The token leaves the address at once, so that no copied link and no history holds it.
  useEffect(() => {
    if (!given) return;
    store("token", given);
    location.replace(hrefOf(route));
  });
  const [name, Page] = Object.entries(PAGES).find(([name]) => name === route.page) ?? [
    "runs",
    route.run ? RunPage : Runs,
  ];
  if (given) return null;
  return (
    <>
      <Masthead>
        {token && (
          <nav className="tabs" aria-label="Workspace">
            {Object.keys(PAGES).map((page) => (
              <a
                key={page}
                href={hrefOf({ page: page === "runs" ? undefined : page })}
                aria-current={page === name ? "page" : undefined}
              >
                {sentence(page)}
              </a>
            ))}
          </nav>
        )}
      </Masthead>
      <main className={`page stack ${token && Page === RunPage ? "wide" : ""}`}>
        {token ? <Page key={route.run} /> : <SignIn />}
      </main>
    </>
  );
}

function SignIn() {
  const enter = async (given: string) =>
    store("token", new URLSearchParams(given.split("#")[1]).get("token") ?? given.trim());
  return (
    <div className="narrow stack">
      <h1>This workspace needs its token</h1>
      <Card>
        <Form submit="Open the workspace" onSubmit={({ token }) => enter(token)}>
          <Input
            label="Link or token"
            name="token"
            type="password"
            required
            pattern="[ -~]+"
            hint="The server prints the link when it starts."
          />
        </Form>
      </Card>
    </div>
  );
}
