// The maintenance dialog: integrity check, backup, and the list of erasures.

/** @import { RemovalResult } from "./types.js" */
import { getJson, postForm } from "./api.js";
import { createHint, createNotices, downloadFile, showToast } from "./components.js";
import { confirmRemoval } from "./confirm_dialogs.js";
import { bindAction, createElement, getButton, getDialog, getElement, getInput, setChildren } from "./dom.js";
import { bindFileInput } from "./file_drop.js";
import { formatCount } from "./format.js";
import { refreshGalleryInfo } from "./gallery_info.js";

const output = getElement("maintenance-output");

async function checkIntegrity() {
  setChildren(output, createHint("Reading everything…"));
  /** @type {Promise<{ faults: string[] }>} */
  const request = getJson("check");
  const { faults: integrityErrors } = await request.finally(() => setChildren(output));
  const errorElements = integrityErrors.map((message) => createElement("p.error", {}, message));
  setChildren(output, errorElements.length ? errorElements : createElement("p.success", {}, "The gallery is whole."));
}

/** @param {File[]} files The first is a list of erasures from another copy of the gallery. */
async function applyErasures([file]) {
  if (!(await confirmRemoval("Apply these erasures?", `Everyone in ${file.name} is erased here for good.`))) return;
  /** @type {RemovalResult} */
  const result = await postForm("erasures", { erasures: file });
  setChildren(output, createNotices(result.notices));
  await refreshGalleryInfo();
  showToast(`Removed ${formatCount(result.photos, "photo")}.`);
}

getButton("open-maintenance").onclick = () => getDialog("maintenance").showModal();
getButton("apply-erasures").onclick = () => getInput("erasures-file").click();
bindAction("check-gallery", checkIntegrity);
bindAction("save-backup", () => downloadFile("backup.tar", "backup"));
bindAction("save-erasures", () => downloadFile("erasures.txt", "erasures"));
bindFileInput(getInput("erasures-file"), getButton("apply-erasures"), applyErasures);
