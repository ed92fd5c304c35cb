// The model behind the image editor: the pixels as the server decoded them, the landmarks and the painted mask.

/** @import { BoundingBox, EditorSettings, FaceDetectionResponse, HistoryDirection } from "./types.js" */
/** @import { Landmarks, PhotoResponse, Point, Size, Stroke } from "./types.js" */
import { postForm } from "./api.js";
import { loadImage } from "./dom.js";
import { galleryInfo } from "./gallery_info.js";
import { EditHistory } from "./history.js";
import { measureEyes } from "./landmarks.js";
import { getEditorSettings } from "./probe_settings.js";

const LANDMARK_COUNT = 5;

/** One page of an image file with its editable state. The editor mutates `landmarks` and `strokes` in place. */
export class ImageModel {
  /** The file name, with a page suffix if the file has several pages. */
  name = "";
  /** @type {File | null} The original file, if this page has loaded it. */
  file = null;
  page = 1;
  pageCount = 1;
  /** @type {number[]} The file's other pages that have a detected face. */
  otherFacePages = [];
  isDetectorMissing = false;

  /** @type {Landmarks[]} */
  detectedFaces = [];
  /** @type {Point[]} Incomplete while the user is placing them. */
  landmarks = [];
  /** @type {Stroke[]} */
  strokes = [];
  /** Rotates only the display. The landmarks define the orientation, so the unmodified file is searched. */
  quarterTurns = 0;
  /** @type {number | undefined} Set for an additional face of the image that was not detected. */
  manualFaceNumber;

  /** @type {EditHistory<EditorSettings>} Unused by probes, which have one history for all their settings. */
  #history = new EditHistory();
  /** @type {EditorSettings | null} */
  #committedSettings = null;

  /**
   * @param {HTMLImageElement} preview The decoded image, possibly downscaled.
   * @param {BoundingBox} bounds The region of the original image that `preview` covers.
   * @param {boolean} isAligned Whether the image is an aligned crop, which has no landmarks.
   */
  constructor(preview, bounds, isAligned) {
    this.preview = preview;
    this.bounds = bounds;
    this.isAligned = isAligned;
  }

  /**
   * Decode a page of `file` on the server, and select its first detected face.
   * @param {File} file
   * @param {number} [page] By default, the first page with a detected face.
   */
  static async fromFile(file, page) {
    /** @type {FaceDetectionResponse} */
    const response = await postForm("faces", { image: file, page: page ?? [] });
    const preview = await loadImage(response.preview);
    const model = new ImageModel(preview, [0, 0, response.width, response.height], galleryInfo.model.aligned);
    model.name = response.pages > 1 ? `${file.name} (page ${response.page})` : file.name;
    model.file = file;
    model.page = response.page;
    model.pageCount = response.pages;
    model.otherFacePages = response.others;
    model.isDetectorMissing = response.notice_codes.includes("no_detector");
    model.detectedFaces = response.faces;
    if (model.detectedFaces.length && !model.isAligned) model.selectFace(0);
    return model;
  }

  /**
   * Load the head crop of an enrolled photo. Its stored landmarks are the only detected face.
   * @param {PhotoResponse} response
   */
  static async fromPhoto({ photo, frame, preview }) {
    const model = new ImageModel(await loadImage(preview), frame, !photo.landmarks);
    if (photo.landmarks) {
      model.detectedFaces = [photo.landmarks];
      model.selectFace(0);
    }
    return model;
  }

  /** @returns {Size} */
  get size() {
    const [left, top, right, bottom] = this.bounds;
    return [right - left, bottom - top];
  }

  /** @returns {Point} */
  get center() {
    const [left, top, right, bottom] = this.bounds;
    return [(left + right) / 2, (top + bottom) / 2];
  }

  /** The index of the detected face whose landmarks are exactly the current ones, or -1. */
  get unmodifiedFaceIndex() {
    return this.detectedFaces.findIndex((face) => String(face) === String(this.landmarks));
  }

  /** Whether no more landmarks must be placed. Two suffice if a manifest supplied only the eyes. */
  get hasAllLandmarks() {
    const hasOnlyEyes = this.landmarks.length === 2 && this.detectedFaces[0]?.length === 2;
    return this.isAligned || this.landmarks.length === LANDMARK_COUNT || hasOnlyEyes;
  }

  /**
   * Return a copy of the editable state. While landmarks are being placed, `landmarks` is the last complete set.
   * @returns {EditorSettings}
   */
  getSettings() {
    const isComplete = this.hasAllLandmarks && !this.isAligned;
    return structuredClone({
      landmarks: isComplete ? this.landmarks : (this.#committedSettings?.landmarks ?? null),
      paint: this.strokes,
      view: {
        turns: this.quarterTurns,
        faces: this.detectedFaces,
        placing: this.hasAllLandmarks ? null : this.landmarks,
        manualFaceNumber: this.manualFaceNumber,
      },
    });
  }

  /**
   * Replace the editable state with a copy of `settings`.
   * @param {Partial<EditorSettings>} settings
   */
  setSettings(settings) {
    this.#committedSettings = getEditorSettings(settings);
    const { landmarks, paint, view } = structuredClone(this.#committedSettings);
    this.landmarks = view.placing ?? landmarks ?? [];
    this.strokes = paint;
    this.quarterTurns = view.turns;
    this.detectedFaces = view.faces;
    this.manualFaceNumber = view.manualFaceNumber;
  }

  /** Record the changes since the previous call as one undo step. The first call only marks the initial state. */
  commitEdit() {
    const settings = this.getSettings();
    if (this.#committedSettings) this.#history.recordEdit(this.#committedSettings, settings);
    this.#committedSettings = settings;
  }

  /** @param {HistoryDirection} direction */
  #peekStep(direction) {
    return this.#committedSettings && this.#history.peekStep(direction, this.#committedSettings);
  }

  /** @param {HistoryDirection} direction */
  canStep(direction) {
    return Boolean(this.#peekStep(direction));
  }

  /**
   * Undo or redo one edit, if there is one.
   * @param {HistoryDirection} direction
   */
  applyStep(direction) {
    const step = this.#peekStep(direction);
    if (!step) return;
    this.#history.commitStep(direction);
    this.setSettings({ ...this.#committedSettings, ...step.changes });
  }

  /**
   * Use the landmarks of the detected face `faceIndex`, and rotate the display so that the face is upright.
   * @param {number} faceIndex
   */
  selectFace(faceIndex) {
    this.landmarks = structuredClone(this.detectedFaces[faceIndex]);
    this.quarterTurns = (4 - Math.round(measureEyes(this.landmarks).angle / (Math.PI / 2))) % 4;
  }

  /**
   * Return a model of the same image with no landmarks, strokes or history.
   * @returns {ImageModel}
   */
  cloneWithoutEdits() {
    const clone = new ImageModel(this.preview, this.bounds, this.isAligned);
    return Object.assign(clone, this, { landmarks: [], strokes: [], manualFaceNumber: undefined });
  }
}
