"use client";
import { useId } from "react";
import type { Result } from "../generated/records.js";
import { own, percent } from "./format.js";

export interface ReviewedClassifier {
  id: string;
  question: string;
  labels: readonly string[];
  criteria?: Record<string, string>;
}

/** As many labels as there are digit keys. */
export const SHOWN = 9;
const MAX_EXPLANATION = 50_000;

/** Few labels keep their places from item to item. Of many, the likeliest that match the search are offered. */
export function offered({ labels }: ReviewedClassifier, result: Result | undefined, search: string) {
  if (labels.length <= SHOWN) return labels;
  const chance = (label: string) => own(result?.probabilities, label) ?? Number(label === result?.label);
  const words = search.toLowerCase().split(/\s+/);
  const matching = labels.filter((label) => words.every((word) => label.toLowerCase().includes(word)));
  return matching.sort((a, b) => chance(b) - chance(a)).slice(0, SHOWN);
}

/** A head that aims at F1 gives a rare label well below even odds, and "10% sure" would look like a fault. */
function sureness({ confidence, probabilities }: Result) {
  if (confidence == null) return "";
  const likeliest = Object.values(probabilities ?? {}).every((chance) => chance <= confidence);
  return likeliest ? `, ${percent(confidence)} sure` : `, so as not to miss one (${percent(confidence)} likely)`;
}

interface Props {
  classifier: ReviewedClassifier;
  result?: Result;
  label?: string;
  explanation: string;
  search: string;
  current: boolean;
  onFocus(): void;
  onLabel(label: string): void;
  onExplain(explanation: string): void;
  onSearch(search: string): void;
}

export function ReviewQuestion({ classifier, result, label, explanation, search, current, ...on }: Props) {
  const name = useId();
  const labels = offered(classifier, result, search);
  return (
    <fieldset className="cy-question" data-current={current || undefined} onFocus={on.onFocus}>
      <legend>{classifier.question}</legend>
      <p className="cy-note">
        {classifier.id}
        {result && (
          <>
            {" · the cyclotron says "}
            <b>{result.label}</b>
            {sureness(result)}
          </>
        )}
      </p>
      {classifier.labels.length > SHOWN && (
        <input
          type="search"
          aria-label={`Find a label for ${classifier.id}`}
          placeholder={`Find among ${classifier.labels.length} labels`}
          value={search}
          onChange={(event) => on.onSearch(event.target.value)}
        />
      )}
      <div className="cy-choices">
        {(label && !labels.includes(label) ? [...labels, label] : labels).map((choice, index) => (
          <label key={choice} title={own(classifier.criteria, choice)}>
            <input type="radio" name={name} checked={choice === label} onChange={() => on.onLabel(choice)} />
            {index < labels.length && <kbd aria-hidden>{index + 1}</kbd>}
            <span>{choice}</span>
          </label>
        ))}
      </div>
      <textarea
        rows={1}
        maxLength={MAX_EXPLANATION}
        aria-label={`Explanation for ${classifier.id}`}
        placeholder={label && result && label !== result.label ? "What did it miss?" : "Why? (optional)"}
        value={explanation}
        onChange={(event) => on.onExplain(event.target.value)}
      />
    </fieldset>
  );
}
