// The client-side model of a probe and of its shortlist.

/** @import { WorkbenchError } from "./errors.js" */
/** @import { ImageModel } from "./image_model.js" */
/** @import { CandidateList, Landmarks, Opinion, Photo, ProbeSettings, SearchResult, Size } from "./types.js" */
import { galleryInfo, getModalities } from "./gallery_info.js";
import { EditHistory, getNextSequence } from "./history.js";
import { findFaceIndex, getDisplacedFraction } from "./landmarks.js";
import {
  computeSearchKey,
  DEFAULT_IMAGE_SETTINGS,
  DEFAULT_SEARCH_SETTINGS,
  getEditorSettings,
} from "./probe_settings.js";
import { SyncedValue } from "./synced_value.js";

/** A subject on a probe's shortlist. Unlisting keeps the entry, so that relisting restores its note. */
export class ShortlistEntry {
  /** @type {number | null} Its ID in the case, once it is stored. */
  id = null;
  /** @type {Opinion[]} */
  opinions = [];
  /** @type {SyncedValue<boolean>} */
  listed = new SyncedValue(false);
  note = new SyncedValue("");

  /** @param {Photo | null} photo */
  constructor(photo) {
    /** Null once the photo has been erased. */
    this.photo = photo;
    /** Null once the subject has been erased. */
    this.subject = photo?.subject ?? null;
  }
}

/** One face in one image, or a combination of several such probes, with its settings, results and shortlist. */
export class Probe {
  /** @type {SyncedValue<boolean>} */
  removed = new SyncedValue(false);
  /** @type {ShortlistEntry[]} */
  shortlist = [];
  /** @type {EditHistory<ProbeSettings>} */
  history = new EditHistory();
  /** Orders the probe's creation among the edits of all histories. */
  creationSequence = getNextSequence();

  /** Whether a search is to run as soon as the settings allow it. */
  isSearchRequested = false;
  /** @type {CandidateList | null} The displayed results. */
  candidateList = null;
  /** @type {SearchResult | null} The result that `candidateList` replaced, for displaying rank changes. */
  previousResult = null;
  /** @type {WorkbenchError | null} The error of the last search. */
  searchError = null;
  /** @type {number | null} The ID of the last search that the case stores. */
  lastStoredSearchId = null;
  /** @type {string | null} The search key of the last search that ran without a case. */
  lastUnstoredSearchKey = null;

  /** @type {Landmarks | null} The last landmarks that were all on one face, while the current ones are not. */
  #lastConsistentLandmarks = null;

  /**
   * @param {Partial<ProbeSettings>} settings
   * @param {object} source
   * @param {number | null} [source.id] The probe's ID in the case, once it is stored.
   * @param {string} [source.name] The file name, with a page suffix if the file has several pages.
   * @param {File | null} [source.file] The uploaded file, until the case stores it.
   * @param {number | null} [source.page]
   * @param {Size | null} [source.size] The size of the original image.
   * @param {ImageModel | null} [source.imageModel] The editor's model, which a stored probe loads on demand.
   * @param {Probe[]} [source.parts] The probes that a combination fuses.
   */
  constructor(
    settings,
    { id = null, name = "", file = null, page = null, size = null, imageModel = null, parts = [] },
  ) {
    this.id = id;
    this.name = name;
    this.file = file;
    this.page = page;
    this.size = size;
    this.imageModel = imageModel;
    this.parts = parts;
    const imageDefaults = parts.length ? {} : DEFAULT_IMAGE_SETTINGS;
    /** @type {SyncedValue<ProbeSettings>} */
    this.settings = new SyncedValue({ ...DEFAULT_SEARCH_SETTINGS, ...imageDefaults, ...settings });
  }

  /** @returns {boolean} */
  get isCombination() {
    return this.parts.length > 0;
  }

  /**
   * The single-image probes that a search uses: the parts of a combination, or else this probe.
   * @returns {Probe[]}
   */
  get imageProbes() {
    return this.isCombination ? this.parts : [this];
  }

  get title() {
    const titles = this.imageProbes.map(({ name, faceNumber }) => (faceNumber ? `${name} (face ${faceNumber})` : name));
    return titles.join(" + ");
  }

  /** The name without its page suffix. */
  get fileName() {
    const suffix = ` (page ${this.page})`;
    return this.name.endsWith(suffix) ? this.name.slice(0, -suffix.length) : this.name;
  }

  get isMultiPage() {
    return this.fileName !== this.name;
  }

  /** The landmarks of each face that was detected in the image. */
  get detectedFaces() {
    return this.settings.value.view?.faces ?? [];
  }

  /** The landmarks that identify the probe's face, even while the user is moving them to another face. */
  get faceLandmarks() {
    return this.#lastConsistentLandmarks ?? this.settings.value.landmarks ?? null;
  }

  /** The index of the probe's face in `detectedFaces`, or -1. */
  get faceIndex() {
    return findFaceIndex(this.detectedFaces, this.faceLandmarks);
  }

  /** The one-based number of the probe's face, or null if the image has no other face. */
  get faceNumber() {
    if (this.detectedFaces.length > 1 && this.faceIndex >= 0) return this.faceIndex + 1;
    return this.settings.value.view?.manualFaceNumber ?? null;
  }

  /**
   * The settings, with a default `view` if an image probe was stored without one.
   * @returns {ProbeSettings}
   */
  get editableSettings() {
    const { value } = this.settings;
    return this.isCombination ? value : { ...value, ...getEditorSettings(value) };
  }

  /** @returns {string} */
  get searchKey() {
    return computeSearchKey([this, ...this.imageProbes].map(({ settings }) => settings.value));
  }

  /** Whether the image is taken as an aligned crop, which needs no landmarks. */
  get isAligned() {
    return this.settings.value.aligned || galleryInfo.model.aligned;
  }

  /**
   * The first of `imageProbes` whose landmarks the user has yet to place, if any.
   * @returns {Probe | undefined}
   */
  get imageAwaitingLandmarks() {
    if (this.isAligned) return undefined;
    return this.imageProbes.find(({ settings }) => {
      const { view, landmarks } = settings.value;
      return view && (view.placing || !landmarks);
    });
  }

  /** Whether the user must choose a modality: the gallery has several models, or none for the chosen modality. */
  get needsModality() {
    const { modality } = this.settings.value;
    return modality ? !getModalities().includes(modality) : getModalities().length > 1;
  }

  get isReadyToSearch() {
    return !this.imageAwaitingLandmarks && !this.needsModality;
  }

  get listedEntries() {
    return this.shortlist.filter((entry) => entry.listed.value);
  }

  /**
   * Return whether all of `landmarks` are off the probe's face.
   * @param {Landmarks | null | undefined} landmarks
   */
  isOtherFace(landmarks) {
    if (!landmarks || !this.faceLandmarks) return false;
    return getDisplacedFraction(this.faceLandmarks, landmarks) === 1;
  }

  /**
   * Merge `changes` into the local settings.
   * @param {Partial<ProbeSettings>} changes
   */
  updateSettings(changes) {
    const previousLandmarks = this.faceLandmarks;
    this.settings.value = { ...this.settings.value, ...changes };
    const { landmarks } = this.settings.value;
    const isOnOneFace =
      previousLandmarks && landmarks && [0, 1].includes(getDisplacedFraction(previousLandmarks, landmarks));
    this.#lastConsistentLandmarks = isOnOneFace ? null : previousLandmarks;
  }

  /**
   * Return the shortlist entry for `photo`, preferring a listed one. Photo IDs match as well as names, because a
   * stored search keeps the names that subjects had when it ran.
   * @param {Photo} photo
   * @returns {ShortlistEntry | undefined}
   */
  findEntry(photo) {
    const entries = this.shortlist.filter((entry) => entry.photo?.id === photo.id || entry.subject === photo.subject);
    return entries.find((entry) => entry.listed.value) ?? entries[0];
  }

  /** @param {Photo} photo */
  isShortlisted(photo) {
    return Boolean(this.findEntry(photo)?.listed.value);
  }

  /**
   * Shortlist the subject of `photo`, and return its new or existing entry.
   * @param {Photo} photo
   */
  addToShortlist(photo) {
    const entry = this.findEntry(photo) ?? new ShortlistEntry(photo);
    if (!this.shortlist.includes(entry)) this.shortlist.push(entry);
    entry.listed.value = true;
    return entry;
  }
}
