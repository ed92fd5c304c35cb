// The prompts that precede naming, opening or leaving a case.

/** @import { Choice } from "./confirm_dialogs.js" */
import { fetchCaseSummary, switchWorkspace } from "./case_sync.js";
import { confirmAction, promptForChoice, promptWithForm } from "./confirm_dialogs.js";
import { createElement } from "./dom.js";
import { hasErrorCode } from "./errors.js";
import { workspace } from "./state.js";

/**
 * Ask for a case reference until `applyReference` accepts one, and return false if the user cancels.
 * @param {string} title
 * @param {string} submitLabel
 * @param {(reference: string) => Promise<unknown>} applyReference
 */
export function promptForReference(title, submitLabel, applyReference, initialReference = "") {
  const input = createElement("input", {
    value: initialReference,
    maxLength: 200,
    autocomplete: "off",
    autofocus: true,
  });
  return promptWithForm(title, createElement("label", {}, "Case reference", input), submitLabel, async () => {
    const reference = input.value.trim();
    if (!reference) return "Give the case a reference.";
    try {
      await applyReference(reference);
      return null;
    } catch (error) {
      if (hasErrorCode(error, "case_exists")) return "Another case has this reference.";
      throw error;
    }
  });
}

function confirmDiscard() {
  const reason = workspace.storedCase
    ? "Some of it could not be saved."
    : "It is in no case, so its points, paint and filters go.";
  return confirmAction("Leave the present search?", reason, "Leave it");
}

/** Replace the workspace with an empty one, and return false if the user cancels. */
export const openEmptyWorkspace = () => switchWorkspace(null, confirmDiscard);

/**
 * Offer a blind review before the case `reference` is opened, since seeing its notes rules one out.
 * @param {string} reference
 */
function promptForBlindReview(reference) {
  const warning = "Once you have seen its notes and scores, you can no longer give a blind review of its shortlist.";
  /** @type {Choice<"open" | "review">[]} */
  const choices = [
    { label: "Open it", value: "open" },
    { label: "Review it first", value: "review", style: "primary" },
  ];
  return promptForChoice(`Open ${reference}?`, warning, choices);
}

/**
 * Open the case `caseId` in the workspace. Return false if the user cancels or is sent to its review instead.
 * @param {number | string} caseId
 */
export async function openCase(caseId) {
  const { id, reference, review } = await fetchCaseSummary(caseId);
  const defaultAction = review === "awaited" ? "review" : "open";
  const action = review === "possible" ? await promptForBlindReview(reference) : defaultAction;
  if (action === "review") location.hash = `review/${id}`;
  return action === "open" && switchWorkspace(caseId, confirmDiscard);
}
