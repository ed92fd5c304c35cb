// Types of the HTTP API's JSON and of the page's state. Response fields keep their wire names, and only the fields
// that the page reads are declared. The server's schema is at /openapi.json.

export type JsonValue = string | number | boolean | null | JsonValue[] | { [key: string]: JsonValue };

/** The fields of a query string or multipart form. An array is a repeated field, so `[]` omits the field. */
export type RequestFields = Record<string, FieldValue | FieldValue[]>;
export type FieldValue = string | number | boolean | null | Blob;

/** The children of an element. Arrays are flattened, and falsy values, including 0, are omitted. */
export type Child = Node | string | number | false | null | undefined | Child[];

export type EventName =
  | "edit" // the user changed the workspace, so a save or a search may be due
  | "render" // the views of the workspace must be redrawn
  | "case-autocreated" // a save created a case, whose default reference is the detail
  | "gallery-refreshed" // `galleryInfo` was reloaded
  | "drafts-changed" // a photo's unsaved record or landmarks changed
  | "enrollment-status-changed" // the enrollment totals or failures changed
  | "request-unauthorized" // a response had status 401
  | "request-authorized" // a response had any other status
  | "reauthenticated"; // the server accepted a new token

// Geometry

/** [x, y] in the original image's pixels. Pixel centers have integer coordinates. */
export type Point = [x: number, y: number];
export type Size = [width: number, height: number];
export type BoundingBox = [left: number, top: number, right: number, bottom: number];
export type AffineTransform = [[number, number, number], [number, number, number]];

/** The eyes, the nose tip and the mouth corners, or only the eyes. */
export type Landmarks = Point[];

export interface Stroke {
  width: number;
  path: Point[];
}

// Probe settings, as a case stores them

export interface SearchSettings {
  /** Metadata filter conditions, such as "born>=1970". */
  where: string[];
  modality: string | null;
  aligned: boolean;
  top: number;
}

export interface ImageSettings {
  landmarks: Landmarks | null;
  /** The names of the ignored face regions. */
  ignore: string[];
  paint: Stroke[];
  masks: { name: string }[];
  /** Absent if the probe was stored through the CLI or the Python API. */
  view: ViewSettings;
}

/** Editor state, which the server stores without interpreting it. */
export interface ViewSettings {
  /** Clockwise quarter turns of the display. */
  turns: number;
  /** The landmarks of each detected face. */
  faces: Landmarks[];
  /** The partial set of landmarks while they are being placed, or null. */
  placing: Point[] | null;
  manualFaceNumber?: number | undefined;
}

/** A combined probe has no image settings: each of its parts has them. */
export type ProbeSettings = SearchSettings & Partial<ImageSettings>;

/** The settings that the image editor changes. */
export type EditorSettings = Pick<ImageSettings, "landmarks" | "paint" | "view">;

export type HistoryDirection = "undo" | "redo";

export interface UndoController {
  canStep(direction: HistoryDirection): boolean;
  applyStep(direction: HistoryDirection): void;
}

// Gallery

export interface ErrorResponse {
  error: string;
  code: string;
  about?: string;
}

export interface Notices {
  notices: string[];
  notice_codes: string[];
}

export interface ModelInfo {
  aligned: boolean;
  /** The fusion weight of each channel. */
  shares: Record<string, number>;
}

export type ColumnType = "text" | "number" | "date" | "height";

export interface GalleryInfo {
  name: string;
  people: number;
  photos: number;
  model: ModelInfo;
  /** By modality. */
  models: Record<string, ModelInfo>;
  columns: string[];
  types: Record<string, ColumnType>;
  /** The first few values of each column. */
  values: Record<string, string[]>;
  /** All values of each text column that has few. */
  choices: Record<string, string[] | undefined>;
  /** The number of open label warnings. */
  doubts: number;
  /** Changes with every write to the gallery. */
  state: string;
  /** Changes with every write that could alter search results. */
  version: string;
  regions: string[];
  /** A data URL of each region's mask, in aligned-face coordinates. */
  overlays: Record<string, string>;
  user: string;
  role: "examiner" | "custodian";
  users: string[];
  logging: boolean;
  max_bytes: number;
  /** The column mapping of the last synchronized manifest. */
  layout: { path?: string; subject?: string; sheet?: string; rows?: string[] };
  photo_folder: string | null;
}

export interface GalleryState {
  state: string;
  /** The requested photo IDs that have been erased. */
  missing: number[];
}

export interface Photo {
  id: number;
  subject: string;
  image: string;
  sha256: string;
  landmarks: Landmarks | null;
  metadata: Record<string, string>;
  enrolled: string;
}

export interface PhotoResponse {
  photo: Photo;
  /** The region of the original image that `preview` covers. */
  frame: BoundingBox;
  preview: string;
  earlier_landmarks: Landmarks | null;
}

export interface Subject {
  subject: string;
  photos: Photo[];
}

export interface SubjectPage {
  total: number;
  people: Subject[];
  notices: string[];
}

export interface PhotoUpdateResult extends Notices {
  photos: Photo[];
}

export interface RemovalResult extends Notices {
  photos: number;
}

export interface LabelWarning {
  kind: "stranger" | "alias" | "profile";
  photo: Photo;
  other: Photo | null;
  /** The cosine similarity of the two photos, or null if they were not compared. */
  likeness: number | null;
}

export interface LabelWarningPage {
  total: number;
  doubts: LabelWarning[];
}

export interface AuditLogEntry {
  time: string;
  user: string;
  interface: string;
  action: string;
  [detail: string]: JsonValue;
}

// Images and enrollment

export interface FaceDetectionResponse extends Notices {
  page: number;
  pages: number;
  /** The other pages that have a detected face. */
  others: number[];
  width: number;
  height: number;
  preview: string;
  faces: Landmarks[];
}

export interface PagePreview {
  page: number;
  preview: string | null;
  error: string | null;
}

export interface ImageFailure {
  image: string;
  reason: string;
  code: string;
}

export type EnrollmentFields = {
  /** An empty string names each subject after its file's stem. */
  subject: string;
  /** A JSON object of column values. */
  metadata: string;
  /** JSON. */
  landmarks?: string;
  page?: number;
  face?: number | null;
  readmit?: boolean;
  require_page?: boolean;
};

export interface EnrollmentResult extends Notices {
  added: number;
  to_known_people: number;
  unchanged: number;
  updated: number;
  failures: ImageFailure[];
  doubts: LabelWarning[];
}

export interface SyncChange {
  what: "add" | "move" | "landmarks" | "cell";
  subject: string;
  image: string;
  old: JsonValue;
  new: JsonValue;
  column: string | null;
}

export interface SyncResult extends EnrollmentResult {
  changes: SyncChange[];
  /** The subjects that the manifest no longer lists. */
  left: string[];
  /** The photos that the manifest no longer lists, of subjects that it still lists. */
  left_photos: Photo[];
  replaced: number[];
  removed: number;
  retained: Photo[];
  preview_digest: string | null;
}

// Search

export interface Candidate {
  rank: number;
  subject: string;
  score: number;
  /** The estimated false positive identification rate (FPIR) at this score. */
  chance: number | null;
  /** Each channel's contribution to the score. */
  channels: Record<string, number>;
  /** The filtered columns in which the subject has no value. */
  missing?: string[];
  other_subjects?: string[];
}

export interface CandidateDetail {
  photo: Photo;
  other_photos: Photo[];
  chance_text: string;
  stands_out: boolean;
  /** Each region's contribution to the score, or null if the region is ignored. */
  regions: Record<string, number | null>;
  /** A data URL of the similarity map. */
  overlay: string;
  mirrored: boolean;
}

export interface SearchResult extends Notices {
  candidates: Candidate[];
  modality: string;
  /** The names of a combined probe's images. */
  probes?: string[];
  filter?: { where: string[]; removed: number; searched: number };
  ignored?: string[];
}

export interface SearchMetadata {
  /** Null, like `number`, if no case stores the search. */
  id: number | null;
  number: number | null;
  time: string;
  user: string;
  people: number;
  model: ModelInfo;
  version: string;
  /** In a case: the settings of the probe, and then of each of its images. */
  settings: ProbeSettings[];
  /** The ranks whose candidates have been erased. */
  removed: number[];
}

export interface AlignedProbe {
  /** Data URLs of the aligned face and of its ignored pixels. */
  face: string;
  ignored: string | null;
  /** Maps aligned-face coordinates to image coordinates. */
  place: AffineTransform;
}

export interface SearchResponse {
  result: SearchResult;
  search: SearchMetadata;
  probes: AlignedProbe[];
  /** One for each candidate. */
  details: CandidateDetail[];
  full_scale: number;
}

export interface CandidateList extends SearchResponse {
  /** The search key of the settings that produced the list, or null to force another search. */
  searchKey: string | null;
  /** The request's form fields, if the search ran without a case. */
  requestFields?: RequestFields;
}

// Cases

export type CaseStatus = "open" | "closed";
export type Verdict = "agree" | "unsure" | "disagree";

export interface StoredProbe {
  id: number;
  name: string;
  page: number | null;
  size: Size | null;
  parts: number[];
  settings: ProbeSettings;
  removed: boolean;
  /** The ID of the probe's last search. */
  search: number | null;
}

export interface StoredSearch {
  id: number;
  number: number;
  probe: number;
  time: string;
  user: string;
  where: string[];
  ignored: string[];
}

export interface Opinion {
  reviewer: string;
  verdict: Verdict;
  note: string;
}

export interface StoredShortlistEntry {
  id: number;
  probe: number;
  /** Null once the subject has been erased. */
  subject: string | null;
  photo: Photo | null;
  listed: boolean;
  note: string;
  opinions: Opinion[];
}

export interface Review {
  id: number;
  reviewer: string;
  /** The time of submission, or null while the review is pending. */
  given: string | null;
  blind: boolean;
}

export interface ReviewQuestion {
  entry: number;
  /** Data URLs of the aligned probe images. */
  probes: string[];
  subject: string;
  photo: Photo;
  verdict: Verdict | null;
  note: string;
}

export interface Alert {
  id: number;
  case: number;
  reference: string;
  probe: number;
  probe_name: string;
  photo: Photo;
  rank: number;
  chance: number | null;
  chance_text: string;
  time: string;
  dismissed: boolean;
}

export interface AlertsResponse {
  alerts: Alert[];
  failures: ImageFailure[];
}

interface CaseHeader {
  id: number;
  reference: string;
  status: CaseStatus;
  user: string;
  changed: string;
  /** Increases with every change to the case. */
  revision: number;
  /** The number of searches. */
  tried: number;
  reviews: Review[];
}

export interface CaseSummary extends CaseHeader {
  probes: number;
  shortlisted: number;
  alerts: number;
  /** Whether the current user has been asked for a blind review, or could still give one. */
  review: "awaited" | "possible" | null;
}

export interface CaseContents extends CaseHeader {
  examiner: string;
  notes: string;
  probes: StoredProbe[];
  searches: StoredSearch[];
  shortlist: StoredShortlistEntry[];
  alerts: Alert[];
}
