import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { Action, IconButton, Tabs } from "../common/controls";
import { hrefOf } from "../common/route";
import { own } from "../components/format";
import type { ClassifierDefinition, CyclotronDefinition } from "../generated/records";
import { graphql, useCommand } from "./api";
import { Choice, type Fields, Form, Input, TextArea } from "./forms";

const Save = graphql(`mutation ($requestId: String!, $definition: JSON, $toml: String) {
  saveCyclotron(requestId: $requestId, definition: $definition, toml: $toml) { id }
}`);
const SETTINGS = { model: { provider: "local" }, optimizer: { transport: "builtin" } };

type Editable = Partial<Omit<ClassifierDefinition, "labels">> & { labels: string[] };
const blank = (): Editable => ({ labels: ["yes", "no"] });

const useSave = (saved?: () => void) =>
  useCommand(Save, ({ saveCyclotron }) => {
    saved?.();
    location.assign(hrefOf({ page: "cyclotrons", cyclotron: saveCyclotron.id }));
  });

export function NewCyclotron() {
  const save = useSave();
  const config = (
    <Form submit="Save the config" onSubmit={async (_, file) => save.mutateAsync({ toml: await file.text() })}>
      <Input
        label="Config file"
        name="file"
        type="file"
        accept=".toml"
        required
        hint="The same TOML that the command line takes."
      />
    </Form>
  );
  return <Tabs label="How to define it" tabs={{ "Write one": <DefinitionForm />, "From a config file": config }} />;
}

export function DefinitionForm({ from, onSaved }: { from?: CyclotronDefinition; onSaved?(): void }) {
  const { id, classifiers: given, ...settings } = from ?? { id: "", classifiers: [blank()], ...SETTINGS };
  const [classifiers, setClassifiers] = useState<Editable[]>(given);
  const save = useSave(onSaved);

  async function submit(fields: Fields) {
    const tidy = classifiers.map((classifier) => {
      const labels = classifier.labels.map((label) => label.trim()).filter(Boolean);
      const criteria = Object.entries(classifier.criteria ?? {}).filter(
        ([label, text]) => text && labels.includes(label),
      );
      return { ...classifier, labels, criteria: Object.fromEntries(criteria) };
    });
    await save.mutateAsync({ definition: { ...JSON.parse(fields.settings), id: fields.id, classifiers: tidy } });
  }

  return (
    <Form submit="Save as a new revision" onSubmit={submit}>
      <Input
        label="Cyclotron id"
        name="id"
        defaultValue={id}
        readOnly={Boolean(from)}
        required
        hint={from && "Runs that have started keep their own revision."}
      />
      {classifiers.map((classifier, index) => (
        <ClassifierFields
          key={index}
          number={index + 1}
          classifier={classifier}
          change={(changes) => setClassifiers(classifiers.with(index, { ...classifier, ...changes }))}
          remove={classifiers.length > 1 ? () => setClassifiers(classifiers.toSpliced(index, 1)) : undefined}
        />
      ))}
      <Action onClick={() => setClassifiers([...classifiers, blank()])}>
        <Plus size={16} /> Add a classifier
      </Action>
      <details>
        <summary>Model, optimizer and other settings</summary>
        <TextArea
          label="Settings, as JSON"
          name="settings"
          className="code"
          spellCheck={false}
          defaultValue={JSON.stringify(settings, null, 2)}
        />
      </details>
    </Form>
  );
}

interface Props {
  number: number;
  classifier: Editable;
  change(changes: Partial<Editable>): void;
  remove?(): void;
}

function ClassifierFields({ number, classifier, change, remove }: Props) {
  const text = (name: "id" | "question" | "rubric") => ({
    value: classifier[name] ?? "",
    onChange: (event: { target: { value: string } }) => change({ [name]: event.target.value }),
  });
  const labels = [...new Set(classifier.labels.map((label) => label.trim()).filter(Boolean))];
  const positive = [classifier.positive_label ?? []].flat().join(", ");
  return (
    <fieldset className="stack tight">
      <legend>Classifier {number}</legend>
      <div className="row end">
        <div className="grow">
          <Input label="Id" required {...text("id")} />
        </div>
        {remove && <IconButton icon={Trash2} label={`Remove classifier ${number}`} onClick={remove} />}
      </div>
      <Input label="Question" required {...text("question")} />
      <div className="fields">
        <TextArea
          label="Labels"
          hint="One on each line."
          required
          value={classifier.labels.join("\n")}
          onChange={(event) => change({ labels: event.target.value.split("\n") })}
        />
        <Choice
          label="Positive label"
          hint="The one that matters to find."
          value={positive}
          onChange={(event) => change({ positive_label: event.target.value || null })}
          options={[["", "none"], ...new Set([...labels, positive].filter(Boolean))]}
        />
      </div>
      <TextArea label="Rubric" placeholder="Optional: it can be learned from your explanations." {...text("rubric")} />
      <details>
        <summary>What each label means</summary>
        <div className="stack tight">
          {labels.map((label) => (
            <Input
              key={label}
              label={label}
              value={own(classifier.criteria, label) ?? ""}
              onChange={(event) => change({ criteria: { ...classifier.criteria, [label]: event.target.value } })}
            />
          ))}
        </div>
      </details>
    </fieldset>
  );
}
