import { Plus } from "lucide-react";
import { useState } from "react";
import { Action, Drawer, Loaded, Problem, Select } from "../common/controls";
import { asText, Badge, Code, Facts, Table, TextDiff } from "../common/display";
import { hrefOf, useRoute } from "../common/route";
import type { CyclotronDefinition } from "../generated/records";
import { graphql, useCommand, useRead } from "./api";
import { DefinitionForm, NewCyclotron } from "./DefinitionForm";
import { Card, Title, when } from "./forms";

const CyclotronList = graphql(`{ cyclotrons { id active { revision definition at } } }`);
const CyclotronQuery = graphql(`query ($id: String!) {
  cyclotron(id: $id) { active { revision } revisions { revision definition at } }
}`);
const DiffQuery = graphql(`query ($id: String!, $before: Int!, $after: Int!) {
  diff(id: $id, before: $before, after: $after) { path kind before after }
}`);
const Activate = graphql(`mutation ($requestId: String!, $id: String!, $revision: Int!) {
  activateCyclotron(requestId: $requestId, id: $id, revision: $revision) { id }
}`);

export function Cyclotrons() {
  const [{ cyclotron }] = useRoute();
  return cyclotron ? <CyclotronPage id={cyclotron} /> : <List />;
}

function List() {
  const [creating, setCreating] = useState(false);
  return (
    <>
      <Title title="Cyclotrons">
        <Action className="primary" onClick={() => setCreating(true)}>
          <Plus size={16} /> New cyclotron
        </Action>
      </Title>
      <Loaded query={useRead(CyclotronList, {})}>
        {({ cyclotrons }) => (
          <Card>
            <Table
              head={["Cyclotron", "Classifiers", "Model", "#Revision", "#Saved"]}
              empty="A cyclotron is a group of questions about one kind of item. Write one here, or bring a config file."
              rows={cyclotrons.map(({ id, active: { revision, definition, at } }) => [
                <a key={id} href={hrefOf({ page: "cyclotrons", cyclotron: id })}>
                  {id}
                </a>,
                definition.classifiers.map((classifier) => classifier.id).join(", "),
                definition.model.provider,
                revision,
                when(at),
              ])}
            />
          </Card>
        )}
      </Loaded>
      {creating && (
        <Drawer title="New cyclotron" onClose={() => setCreating(false)}>
          <NewCyclotron />
        </Drawer>
      )}
    </>
  );
}

function CyclotronPage({ id }: { id: string }) {
  const [route, go] = useRoute();
  const [editing, setEditing] = useState(false);
  const activate = useCommand(Activate);
  return (
    <Loaded query={useRead(CyclotronQuery, { id })}>
      {({ cyclotron: { active, revisions } }) => {
        const numbered = (wanted?: string) => revisions.find(({ revision }) => String(revision) === wanted);
        const shown = numbered(route.revision ?? String(active.revision));
        if (!shown)
          return (
            <p className="problem" role="alert">
              {id} has no revision {route.revision}.{" "}
              <a href={hrefOf({ page: "cyclotrons", cyclotron: id })}>Show the active one.</a>
            </p>
          );
        const { revision, definition } = shown;
        const others = revisions.filter((other) => other !== shown);
        const before = numbered(route.against) ?? others.findLast((other) => other.revision < revision) ?? others[0];
        return (
          <>
            <Title title={id} note={`revision ${revision}`}>
              {revision !== active.revision && (
                <Action onClick={() => activate.mutate({ id, revision })}>Use this revision</Action>
              )}
              <Action className="primary" onClick={() => setEditing(true)}>
                Edit from here
              </Action>
            </Title>
            <Problem error={activate.error} />
            <div className="sided">
              <div className="stack">
                {before && (
                  <Card
                    title="Changes"
                    actions={
                      <Select
                        label="Compared with"
                        value={String(before.revision)}
                        onChange={(against) => go({ against })}
                        options={others.map(
                          (other) => [String(other.revision), `from revision ${other.revision}`] as const,
                        )}
                      />
                    }
                  >
                    <Changes id={id} before={before.revision} after={revision} />
                  </Card>
                )}
                <Definition definition={definition} />
              </div>
              <Card title="Revisions">
                <ol className="stack tight">
                  {revisions.toReversed().map((each) => (
                    <li key={each.revision}>
                      <a
                        href={hrefOf({ page: "cyclotrons", cyclotron: id, revision: String(each.revision) })}
                        aria-current={each === shown ? "page" : undefined}
                      >
                        Revision {each.revision}
                      </a>{" "}
                      {each.revision === active.revision && <Badge tone="good">active</Badge>}
                      <p className="muted small">{when(each.at)}</p>
                    </li>
                  ))}
                </ol>
              </Card>
            </div>
            {editing && (
              <Drawer title={`Edit ${id}`} onClose={() => setEditing(false)}>
                <DefinitionForm from={definition} onSaved={() => setEditing(false)} />
              </Drawer>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Changes(between: { id: string; before: number; after: number }) {
  const text = (value: unknown, absent: boolean) => (absent ? "" : asText(value));
  return (
    <Loaded query={useRead(DiffQuery, between)}>
      {({ diff }) =>
        diff.map(({ path, kind, before, after }) => (
          <div key={path} className="stack tighter">
            <p>
              <code>{path}</code> <Badge>{kind}</Badge>
            </p>
            <TextDiff before={text(before, kind === "added")} after={text(after, kind === "removed")} />
          </div>
        ))
      }
    </Loaded>
  );
}

function Definition({ definition: { classifiers, ...settings } }: { definition: CyclotronDefinition }) {
  return (
    <>
      {classifiers.map(({ id, question, labels, positive_label, rubric, criteria, supporting_questions }) => (
        <Card key={id} title={question}>
          <Facts
            facts={{
              Classifier: id,
              Labels: (
                <span className="row">
                  {labels.map((label) => (
                    <Badge key={label} tone="accent">
                      {label}
                    </Badge>
                  ))}
                </span>
              ),
              Positive: [positive_label ?? []].flat().join(", "),
              Rubric: rubric,
              Criteria: Object.entries(criteria)
                .map(([label, text]) => `${label}: ${text}`)
                .join("\n"),
              Supporting: supporting_questions.map(({ name, instructions }) => `${name}: ${instructions}`).join("\n"),
            }}
          />
        </Card>
      ))}
      <Card title="Settings">
        <Facts
          facts={{
            Model: [settings.model.provider, settings.model.name].filter(Boolean).join(", "),
            Optimizer: settings.optimizer.transport,
            Fields: settings.fields?.join(", ") ?? "all",
          }}
        />
        <details>
          <summary>All settings</summary>
          <Code value={settings} />
        </details>
      </Card>
    </>
  );
}
