// The blind review view. The server sends the reviewer no note, rank or score until the review is submitted.

/** @import { CaseSummary, ReviewQuestion, Verdict } from "./types.js" */
import { deleteResource, getFaceUrl, getJson, postForm, putJson } from "./api.js";
import { fetchCaseSummary } from "./case_sync.js";
import { createName } from "./components.js";
import { confirmAction } from "./confirm_dialogs.js";
import {
  bindAction,
  createElement,
  getElement,
  setChildren,
  setContent,
  setOptionalText,
  setPressed,
  warnBeforeUnload,
} from "./dom.js";
import { hasErrorCode, toWorkbenchError } from "./errors.js";
import { galleryInfo } from "./gallery_info.js";
import { SyncedValue } from "./synced_value.js";
import { getKeys, requireValue } from "./utils.js";

/** @typedef {{ path: string, verdict: SyncedValue<Verdict | null>, note: SyncedValue<string> }} Answer */

/** @type {Record<Verdict, string>} */
export const VERDICT_LABELS = { agree: "Worth following up", unsure: "Cannot say", disagree: "Not worth following up" };
const FACE_ZOOM = 4;

const questionList = getElement("questions");
const errorElement = getElement("review-error");

/** @type {Map<string, Answer>} By API path. Answers outlive the view, so that unsaved ones are still retried. */
const answers = new Map();
/** @type {CaseSummary | null} */
let reviewedCase = null;
/** @type {Promise<void> | null} */
let activeSave = null;

const getReviewedCaseId = () => requireValue(reviewedCase, "reviewedCase").id;
const findUnsavedAnswer = () => [...answers.values()].find(({ verdict, note }) => verdict.isDirty || note.isDirty);

/**
 * Display the user's review of the case `caseId`, starting one if necessary. If none is possible, open the case.
 * @param {string} caseId
 */
export async function showReview(caseId) {
  if (reviewedCase?.id === Number(caseId) && questionList.children.length) return;
  const summary = await fetchCaseSummary(caseId);
  if (!summary.review) {
    location.replace(`#case/${caseId}`);
    return;
  }
  if (summary.review === "possible") await postForm(`cases/${caseId}/reviews`, { reviewer: galleryInfo.user });
  reviewedCase = summary;
  setContent("review-title", "Review of ", createName(summary.reference));
  await showQuestions();
}

export const clearReview = () => setChildren(questionList);

async function showQuestions() {
  /** @type {ReviewQuestion[]} */
  const questions = await getJson(`cases/${getReviewedCaseId()}/questions`);
  setChildren(questionList, questions.map(createQuestionCard));
}

/**
 * Return the local answer to `question`, updated with the server's values unless it has unsaved edits.
 * @param {ReviewQuestion} question
 */
function mergeAnswer({ entry, verdict, note }) {
  const path = `cases/${getReviewedCaseId()}/questions/${entry}`;
  const answer = answers.get(path) ?? { path, verdict: new SyncedValue(verdict), note: new SyncedValue(note) };
  answers.set(path, answer);
  answer.verdict.receive(verdict);
  answer.note.receive(note);
  return answer;
}

/**
 * @param {string} url
 * @param {string} caption
 */
function createFigure(url, caption) {
  const image = createElement("img", { src: url, alt: caption });
  return createElement("figure", {}, image, createElement("figcaption.hint", {}, caption));
}

/** @param {Answer} answer */
function createVerdictButtons(answer) {
  const buttons = getKeys(VERDICT_LABELS).map((verdict) => {
    const button = createElement("button", { value: verdict }, VERDICT_LABELS[verdict]);
    setPressed(button, answer.verdict.value === verdict);
    button.onclick = () => {
      answer.verdict.value = verdict;
      for (const verdictButton of buttons) setPressed(verdictButton, verdictButton === button);
      saveAnswers();
    };
    return button;
  });
  return createElement("div.chips", { role: "group", ariaLabel: "Verdict" }, buttons);
}

/** @param {ReviewQuestion} question */
function createQuestionCard(question) {
  const answer = mergeAnswer(question);
  const noteField = createElement("textarea", {
    value: answer.note.value,
    rows: 4,
    maxLength: 20_000,
    placeholder: "Your reasons",
    ariaLabel: `Your view of ${question.subject}`,
  });
  noteField.oninput = () => {
    answer.note.value = noteField.value;
    saveAnswers();
  };
  const probeFigures = question.probes.map((url) => createFigure(url, "Probe"));
  const heading = createElement("strong", {}, createName(question.subject));
  return createElement(
    "li.panel.question",
    {},
    createElement("div.faces", {}, probeFigures, createFigure(getFaceUrl(question.photo, FACE_ZOOM), "Candidate")),
    createElement("div.answer", {}, heading, createVerdictButtons(answer), noteField),
  );
}

/** Store all unsaved answers. Concurrent calls share one save, and the next poll retries a failed one. */
export function saveAnswers() {
  activeSave ??= pushAnswers().finally(() => (activeSave = null));
  return activeSave;
}

async function pushAnswers() {
  try {
    for (let answer = findUnsavedAnswer(); answer; answer = findUnsavedAnswer()) {
      setContent("review-save-status", "Saving…");
      await pushField(answer.path, "verdict", answer.verdict);
      await pushField(answer.path, "note", answer.note);
    }
    setContent("review-save-status", "Your answers are saved as you go.");
  } catch (error) {
    setContent("review-save-status", `Not saved. ${toWorkbenchError(error).message}`);
  }
}

/**
 * Store `field` of the answer at `path` if it is dirty. The answer is dropped if its photo or case has been erased.
 * @template T
 * @param {string} path
 * @param {string} fieldName
 * @param {SyncedValue<T>} field
 */
async function pushField(path, fieldName, field) {
  if (!field.isDirty) return;
  await field.push(async (value) => {
    try {
      await putJson(path, { [fieldName]: value });
    } catch (error) {
      if (!hasErrorCode(error, "not_found", "no_case")) throw error;
      answers.delete(path);
    }
    return value;
  });
}

async function submitReview() {
  await saveAnswers();
  setOptionalText(errorElement, null);
  if (findUnsavedAnswer()) return;
  const unansweredCard = [...questionList.children].find((card) => !card.querySelector("[aria-pressed=true]"));
  if (unansweredCard) {
    setOptionalText(errorElement, "Give a verdict on everyone first.");
    unansweredCard.querySelector("button")?.focus();
    return;
  }
  const warning = "It cannot be changed afterwards. You then see the whole case.";
  if (!(await confirmAction("Give your view?", warning, "Give it"))) return;
  try {
    await postForm(`cases/${getReviewedCaseId()}/answers`);
    location.replace(`#case/${getReviewedCaseId()}`);
  } catch (error) {
    if (!hasErrorCode(error, "unanswered")) throw error;
    setOptionalText(errorElement, "Someone has been added to the shortlist meanwhile.");
    await showQuestions();
  }
}

async function declineReview() {
  if (!(await confirmAction("Decline this review?", "Your answers so far are not shown to anyone.", "Decline"))) return;
  const caseId = getReviewedCaseId();
  const { reviews } = await fetchCaseSummary(caseId);
  const pendingReview = reviews.find((review) => !review.given && review.reviewer === galleryInfo.user);
  if (pendingReview) await deleteResource(`cases/${caseId}/reviews/${pendingReview.id}`);
  answers.clear();
  location.replace("#cases");
}

bindAction("submit-review", submitReview);
bindAction("decline-review", declineReview);
warnBeforeUnload(() => Boolean(findUnsavedAnswer()));
