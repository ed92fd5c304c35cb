// Receives the files that the user selects or drops, including those inside dropped directories.

import { galleryInfo } from "./gallery_info.js";

const SYSTEM_FILE_PATTERN = /^\.|^(thumbs\.db|desktop\.ini|__macosx)$/i;

/** @type {WeakMap<File, string>} */
const directoryNames = new WeakMap();

/**
 * Return the name of the dropped directory that contained `file`, if any. A subdirectory is named by its whole path
 * below the dropped directory, since its base name alone could merge two subjects.
 * @param {File} file
 */
export const getDirectoryName = (file) => directoryNames.get(file);

/**
 * Call `onFiles` with the files that are selected in `input` or dropped on `dropZone`.
 * @param {HTMLInputElement} input
 * @param {HTMLElement} dropZone
 * @param {(files: File[]) => unknown} onFiles
 */
export function bindFileInput(input, dropZone, onFiles) {
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    input.value = "";
    onFiles(files);
  };
  dropZone.ondragover = (event) => {
    dropZone.classList.toggle("drag-over", isFileDrag(event));
  };
  dropZone.ondragleave = () => dropZone.classList.remove("drag-over");
  dropZone.ondrop = async ({ dataTransfer }) => {
    dropZone.classList.remove("drag-over");
    const items = [...(dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    const fileLists = await Promise.all(items.map(readDroppedItem));
    if (items.length) onFiles(fileLists.flat());
  };
}

/** @param {DragEvent} event */
export const isFileDrag = ({ dataTransfer }) => Boolean(dataTransfer?.types.includes("Files"));

/**
 * Return the files of `item`. It must be called synchronously in the drop event, after which `item` is invalid.
 * @param {DataTransferItem} item
 */
async function readDroppedItem(item) {
  const entry = item.webkitGetAsEntry();
  if (entry?.isDirectory) return listFilesRecursively(/** @type {FileSystemDirectoryEntry} */ (entry), []);
  const file = item.getAsFile();
  return file ? [file] : [];
}

/**
 * Return the entries of `directory`, sorted by name, without hidden and system files.
 * @param {FileSystemDirectoryEntry} directory
 */
async function listEntries(directory) {
  const reader = directory.createReader();
  const entries = [];
  while (true) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) break;
    entries.push(...batch);
  }
  entries.sort((first, second) => first.name.localeCompare(second.name));
  return entries.filter(({ name }) => !SYSTEM_FILE_PATTERN.test(name));
}

/**
 * @param {FileSystemDirectoryEntry} directory
 * @param {string[]} pathSegments The path of `directory` below the dropped directory.
 * @returns {Promise<File[]>}
 */
async function listFilesRecursively(directory, pathSegments) {
  const files = [];
  // Chromium exposes no constructors for these entry types, so instanceof cannot narrow them.
  for (const entry of await listEntries(directory)) {
    if (entry.isDirectory) {
      const subdirectory = /** @type {FileSystemDirectoryEntry} */ (entry);
      files.push(await listFilesRecursively(subdirectory, [...pathSegments, entry.name]));
    } else {
      const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
      /** @type {File} */
      const file = await new Promise((resolve, reject) => fileEntry.file(resolve, reject));
      directoryNames.set(file, pathSegments.join("/") || directory.name);
      files.push(file);
    }
  }
  return files.flat();
}

/**
 * Return an in-memory copy of `file`, since a disk-backed File becomes unreadable once the file is saved again.
 * @param {File} file
 */
export async function readIntoMemory(file) {
  if (file.size > galleryInfo.max_bytes) throw new Error(`${file.name} is over ${galleryInfo.max_bytes / 2 ** 20} MB.`);
  return new File([await file.arrayBuffer()], file.name);
}
