// The entry point: loads the views, renders the app bar, and starts polling. Importing a view module binds its
// controls and subscribes it to events.

import "./case_detail.js";
import "./case_header.js";
import { showCases } from "./case_list.js";
import { hasWorkAtRisk, pollServer } from "./case_sync.js";
import { createIcon, showErrorToast } from "./components.js";
import "./dialogs.js";
import { createElement, findElements, getElement, setContent, warnBeforeUnload } from "./dom.js";
import "./enrollment.js";
import { hasErrorCode, toWorkbenchError, WorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import { isFileDrag } from "./file_drop.js";
import "./focus.js";
import { formatCount, formatInteger, formatSubjectCount, joinDetails } from "./format.js";
import { galleryInfo, getModalities, isGalleryInfoLoaded, refreshGalleryInfo } from "./gallery_info.js";
import "./maintenance.js";
import "./manifest_sync.js";
import "./reauthentication.js";
import { requestRender, resumeRendering, suspendRendering } from "./render_scheduler.js";
import "./results.js";
import { saveAnswers } from "./review.js";
import { getActiveViewName, navigateToFragment } from "./router.js";

const POLL_INTERVAL_MS = 3000;

function renderAppBar() {
  const { name, people: subjectCount, photos: photoCount, doubts: warningCount, user, role, users } = galleryInfo;
  const modalities = getModalities();
  const summary = joinDetails([
    formatSubjectCount(subjectCount),
    formatCount(photoCount, "photo"),
    `${modalities.join(", ")} ${modalities.length > 1 ? "models" : "model"}`,
  ]);
  setContent("gallery-summary", createElement("strong", {}, name), createElement("span", {}, summary));
  setContent("user", users.length > 0 && `${user}, ${role}`);
  setContent("label-warning-count", warningCount > 0 && formatInteger(warningCount));
  document.body.classList.toggle("examiner", role === "examiner");
  getElement("tabs").hidden = false;
  getElement("read-only-badge").hidden = galleryInfo.logging;
}

/** Load other users' changes and retry failed saves, unless the page is hidden. */
async function pollForChanges() {
  if (!isGalleryInfoLoaded() || document.hidden) return;
  await Promise.all([pollServer(), saveAnswers(), getActiveViewName() === "cases" && showCases().catch(() => {})]);
}

async function runPollingLoop() {
  try {
    await pollForChanges();
  } finally {
    setTimeout(runPollingLoop, POLL_INTERVAL_MS);
  }
}

/** Load the gallery, at startup or after reauthentication. */
async function connectToServer() {
  await refreshGalleryInfo();
  await (getActiveViewName() ? pollForChanges() : navigateToFragment());
}

/** @param {PromiseRejectionEvent} event */
function reportRejection(event) {
  // The reauthentication form already reports "locked".
  if (!hasErrorCode(event.reason, "locked")) showErrorToast(toWorkbenchError(event.reason).message);
  if (event.reason instanceof WorkbenchError) event.preventDefault();
}

/**
 * Stop the browser from navigating to a file that is dropped outside a drop zone.
 * @param {DragEvent} event
 */
function preventFileNavigation(event) {
  if (isFileDrag(event)) event.preventDefault();
}

/** Resume rendering after the click event that follows a pointerup. */
function scheduleRenderResumption() {
  setTimeout(resumeRendering);
}

for (const button of findElements(document, "[data-icon]")) button.prepend(createIcon(button.dataset.icon ?? ""));
addEventListener("dragover", preventFileNavigation);
addEventListener("drop", preventFileNavigation);
addEventListener("pointerdown", suspendRendering, { capture: true });
addEventListener("pointerup", scheduleRenderResumption, { capture: true });
addEventListener("pointercancel", scheduleRenderResumption, { capture: true });
addEventListener("unhandledrejection", reportRejection);
addEventListener("focus", pollForChanges);
warnBeforeUnload(hasWorkAtRisk);
addListener("gallery-refreshed", renderAppBar);
addListener("gallery-refreshed", requestRender);
addListener("reauthenticated", connectToServer);
runPollingLoop();
connectToServer();
