// The dialog in which the user selects pages of a multi-page file from their previews.

/** @import { PagePreview } from "./types.js" */
import { postForm } from "./api.js";
import { renderPagination } from "./components.js";
import { showModalDialog } from "./dialogs.js";
import { createElement, getButton, getDialog, setChildren, setContent } from "./dom.js";
import { hasHttpStatus } from "./errors.js";
import { readIntoMemory } from "./file_drop.js";
import { formatCount } from "./format.js";
import { ImageModel } from "./image_model.js";
import { createTaskQueue } from "./utils.js";

const PREVIEW_BATCH_SIZE = 12;

const dialog = getDialog("page-picker");
const openButton = getButton("open-pages");
const enqueueDialog = createTaskQueue(); // files are read concurrently, but there is one dialog

/**
 * @param {File} file
 * @param {number} offset
 * @returns {Promise<{ total: number, previews: PagePreview[] }>}
 */
const fetchPreviews = (file, offset) => postForm("pages", { image: file, offset, limit: PREVIEW_BATCH_SIZE });

/**
 * Return a model for each page of `selectedFile` that is to be opened. The user selects the pages unless all have a
 * detected face, since the detector can miss a faint sketch. Canceling returns none.
 * @param {File} selectedFile
 */
export async function openImageFile(selectedFile) {
  const file = await readIntoMemory(selectedFile);
  let firstModel;
  try {
    firstModel = await ImageModel.fromFile(file);
  } catch (error) {
    // A file with too many pages to scan, or with one unreadable page, still has pages that can be opened.
    if (!hasHttpStatus(error, 422) || (await fetchPreviews(file, 0)).total < 2) throw error;
    return promptForPages(file);
  }
  if (firstModel.pageCount === 1) return [firstModel];
  const facePages = firstModel.detectedFaces.length ? [firstModel.page, ...firstModel.otherFacePages] : [];
  if (facePages.length === firstModel.pageCount) return loadPages(file, facePages, firstModel);
  return loadPages(file, await enqueueDialog(() => showPagePicker(file, facePages)), firstModel);
}

/**
 * Return a model for each page of `file` that the user selects.
 * @param {File} file
 */
export async function promptForPages(file) {
  return loadPages(file, await enqueueDialog(() => showPagePicker(file, [])));
}

/**
 * @param {File} file
 * @param {number[]} pages
 * @param {ImageModel} [loadedModel] A page that need not be decoded again.
 */
async function loadPages(file, pages, loadedModel) {
  const models = [];
  for (const page of pages) {
    models.push(page === loadedModel?.page ? loadedModel : await ImageModel.fromFile(file, page));
  }
  return models;
}

/** @param {number} pageCount */
function renderOpenButton(pageCount) {
  setChildren(openButton, pageCount ? `Open ${formatCount(pageCount, "page")}` : "Open");
  openButton.disabled = !pageCount;
}

/**
 * Return the tile of one page, whose checkbox updates `selectedPages`.
 * @param {PagePreview} pagePreview
 * @param {Set<number>} selectedPages
 * @param {boolean} hasFace
 */
function createPageTile({ page, preview, error }, selectedPages, hasFace) {
  const checkbox = createElement("input", { type: "checkbox", checked: selectedPages.has(page), disabled: !preview });
  checkbox.onchange = () => {
    if (checkbox.checked) selectedPages.add(page);
    else selectedPages.delete(page);
    renderOpenButton(selectedPages.size);
  };
  return createElement(
    "label.page-tile",
    {},
    preview ? createElement("img", { src: preview, alt: "" }) : createElement("span.error", {}, error),
    createElement("span.checkbox-label", {}, checkbox, `Page ${page}`),
    hasFace && createElement("span.hint", {}, "Face found"),
  );
}

/**
 * Return the page numbers that the user selects, in ascending order.
 * @param {File} file
 * @param {number[]} facePages The pages with a detected face, which are preselected.
 */
async function showPagePicker(file, facePages) {
  const selectedPages = new Set(facePages);
  /** @type {Promise<unknown> | null} */
  let latestRequest = null;

  /** @param {number} offset */
  async function showPreviews(offset) {
    const request = fetchPreviews(file, offset);
    latestRequest = request;
    const { total, previews } = await request;
    if (request !== latestRequest) return;
    const tiles = previews.map((preview) => createPageTile(preview, selectedPages, facePages.includes(preview.page)));
    setContent("page-picker-name", `${file.name} has ${formatCount(total, "page")}`);
    setContent("page-tiles", tiles);
    renderPagination("page-picker-pagination", { offset, limit: PREVIEW_BATCH_SIZE }, total, showPreviews);
  }

  await showPreviews(0);
  renderOpenButton(selectedPages.size);
  dialog.returnValue = "";
  await showModalDialog(dialog);
  latestRequest = null;
  return dialog.returnValue ? [...selectedPages].sort((first, second) => first - second) : [];
}

openButton.onclick = () => dialog.close("open");
