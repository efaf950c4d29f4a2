export type { Decision, Result, Review, Status } from "../generated/records.js";
export { emptyDraft, ReviewControl, type ReviewControlProps, type ReviewDraft } from "./ReviewControl.js";
export type { ReviewedClassifier } from "./ReviewQuestion.js";
export { StatusWidget } from "./StatusWidget.js";
