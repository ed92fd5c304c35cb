// The dialog in which the user places or selects the landmarks of photos that could not be enrolled automatically.

/** @import { ImageModel } from "./image_model.js" */
/** @import { EnrollmentResult } from "./types.js" */
import { createActionButton, createChip } from "./components.js";
import { bindAction, getButton, getDialog, getElement, setContent } from "./dom.js";
import { ImageEditor } from "./editor.js";
import { refreshGalleryInfo } from "./gallery_info.js";
import { promptForPages } from "./page_picker.js";
import { requireValue } from "./utils.js";

/**
 * The pages of one file that await landmarks.
 * @typedef {object} LandmarkTask
 * @property {ImageModel[]} pages Mutated in place: a page stays until it is enrolled or dismissed.
 * @property {(page: ImageModel) => Promise<EnrollmentResult>} enrollPage
 * @property {(result?: EnrollmentResult) => void} onPagesChange Receives the result if a page was enrolled.
 */

const dialog = getDialog("landmark-dialog");
const editor = new ImageEditor(getElement("landmark-dialog-editor"), { onEdit: updateEnrollButton });

/** @type {LandmarkTask | null} */
let activeTask = null;

const getActiveTask = () => requireValue(activeTask, "activeTask");

export const isLandmarkDialogOpen = () => dialog.open;

/** @param {LandmarkTask} task It must have at least one page. */
export function openLandmarkDialog(task) {
  activeTask = task;
  showPage(task, task.pages[0]);
  dialog.showModal();
}

function updateEnrollButton() {
  getButton("enroll-page").disabled = !editor.model.hasAllLandmarks;
}

/**
 * @param {LandmarkTask} task
 * @param {ImageModel} displayedModel
 */
function showPage(task, displayedModel) {
  const isMultiPage = displayedModel.pageCount > 1;
  const chips = task.pages.map((model) =>
    createChip(`Page ${model.page}`, model === displayedModel, () => showPage(task, model)),
  );
  const otherPagesButton = createActionButton("Other pages", () => addPages(task), "button.link");
  setContent("landmark-dialog-name", displayedModel.name);
  setContent("landmark-dialog-pages", isMultiPage && [chips, otherPagesButton]);
  getButton("dismiss-page").hidden = !isMultiPage;
  editor.showModel(displayedModel);
  updateEnrollButton();
}

/**
 * Add the pages that the user selects, and display the first. A page that is already listed keeps its landmarks.
 * @param {LandmarkTask} task
 */
async function addPages(task) {
  const { pages } = task;
  const selectedModels = await promptForPages(requireValue(pages[0].file, "the page's file"));
  pages.push(...selectedModels.filter(({ page }) => !pages.some((model) => model.page === page)));
  task.onPagesChange();
  const firstSelectedModel = pages.find(({ page }) => page === selectedModels.at(0)?.page);
  if (firstSelectedModel) showPage(task, firstSelectedModel);
}

/**
 * Remove `model` from `task`, and close the dialog if that was its last page.
 * @param {LandmarkTask} task
 * @param {ImageModel} model
 * @param {EnrollmentResult} [result]
 */
function removePage(task, model, result) {
  const { pages } = task;
  if (pages.includes(model)) pages.splice(pages.indexOf(model), 1);
  task.onPagesChange(result);
  if (activeTask?.pages !== pages) return; // the user opened another file during the request
  if (pages.length) showPage(task, pages.includes(editor.model) ? editor.model : pages[0]);
  else dialog.close();
}

async function enrollDisplayedPage() {
  const task = getActiveTask();
  const { model } = editor;
  removePage(task, model, await task.enrollPage(model));
  await refreshGalleryInfo();
}

bindAction("enroll-page", enrollDisplayedPage);
getButton("dismiss-page").onclick = () => removePage(getActiveTask(), editor.model);
