// Maps the URL fragment to a view. A fragment is a view's name, `case/CASE_ID/PROBE_ID` or `review/CASE_ID`.

import { showAuditLog } from "./audit_log.js";
import { showCases } from "./case_list.js";
import { openCase } from "./case_prompts.js";
import { showErrorToast } from "./components.js";
import { getElement } from "./dom.js";
import { toWorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import { isGalleryInfoLoaded } from "./gallery_info.js";
import { showLabelWarnings } from "./label_checks.js";
import { clearReview, showReview } from "./review.js";
import { notifyEdit, selectProbe, workspace } from "./state.js";
import { showSubjects } from "./subject_list.js";

/**
 * @typedef {object} View
 * @property {string} name Its URL fragment.
 * @property {string} elementId
 * @property {(caseId: string) => unknown} show
 * @property {boolean} [dependsOnGallery] Whether it is reloaded when the gallery changes.
 */

/** @type {View[]} The first is the default. */
const VIEWS = [
  { name: "search", elementId: "search-view", show: notifyEdit },
  { name: "cases", elementId: "cases-view", show: () => showCases() },
  { name: "review", elementId: "review-view", show: showReview },
  { name: "gallery", elementId: "gallery-view", show: () => showSubjects(), dependsOnGallery: true },
  { name: "doubts", elementId: "label-checks-view", show: () => showLabelWarnings(), dependsOnGallery: true },
  { name: "log", elementId: "log-view", show: () => showAuditLog(), dependsOnGallery: true },
];

/** @type {View | undefined} */
let activeView;
let isOpeningCase = false;

/** Return the name of the displayed view, or undefined before the first navigation. */
export const getActiveViewName = () => activeView?.name;

/** Display the view of the URL fragment, first opening its case if necessary. */
export async function navigateToFragment() {
  const fragment = location.hash;
  const [viewName, caseId, probeId] = fragment.slice(1).split("/");
  if (viewName === "case" && Number(caseId) !== workspace.storedCase?.id) {
    const isOpened = await openCaseAtProbe(caseId, Number(probeId));
    if (!isOpened) {
      if (fragment === location.hash) location.replace("#cases");
      return;
    }
  }
  activeView = VIEWS.find(({ name }) => name === viewName) ?? VIEWS[0];
  for (const view of VIEWS) getElement(view.elementId).hidden = view !== activeView;
  for (const tab of getElement("tabs").querySelectorAll("a")) {
    tab.ariaCurrent = tab.hash === `#${activeView.name}` ? "page" : null;
  }
  if (activeView.name !== "review") clearReview();
  await activeView.show(caseId);
  if (activeView.name !== "cases") await showCases(); // updates the count on the Cases tab
}

/**
 * Open the case `caseId`, select its probe `probeId` if that is active, and return whether the case was opened.
 * @param {string} caseId
 * @param {number} probeId
 */
async function openCaseAtProbe(caseId, probeId) {
  isOpeningCase = true;
  try {
    if (!(await openCase(caseId))) return false;
    selectProbe(workspace.activeProbes.find(({ id }) => id === probeId) ?? workspace.selectedProbe);
    return true;
  } catch (error) {
    showErrorToast(toWorkbenchError(error).message);
    return false;
  } finally {
    isOpeningCase = false;
  }
}

/** In the search view, keep the open case and the selected probe in the fragment, so that a reload restores them. */
function updateFragment() {
  const { storedCase, selectedProbe } = workspace;
  const fragment = storedCase ? ["#case", storedCase.id, selectedProbe?.id].filter(Boolean).join("/") : "#search";
  const isSearchFragment = /^(#search|#case\/.*|)$/.test(location.hash);
  if (activeView?.name === "search" && !isOpeningCase && isSearchFragment && location.hash !== fragment) {
    history.replaceState(history.state, "", fragment);
  }
}

addListener("render", updateFragment);
addListener("gallery-refreshed", () => activeView?.dependsOnGallery && activeView.show(""));
addEventListener("hashchange", () => isGalleryInfoLoaded() && navigateToFragment());
