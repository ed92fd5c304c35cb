"""Find a person in a gallery of photos from a sketch, near-infrared or thermal image.

Example:
    model = ghfr.fit("pairs.csv")
    gallery = ghfr.Gallery("gallery", model)
    gallery.enroll("photos/")
    for candidate in gallery.search("sketch.png").candidates:
        print(candidate.rank, candidate.subject, candidate.score)

Each public name is imported on first use, so that `ghfr --help` does not load NumPy.
"""

lazy from ghfr.api.downloads import download
lazy from ghfr.api.enrollment import enroll, sync
lazy from ghfr.api.fitting import fit, fit_photos
lazy from ghfr.api.verification import verify
lazy from ghfr.backbones.base import Backbone, VerificationThresholds
lazy from ghfr.cases.alerts import Alert
lazy from ghfr.cases.blind_review import Opinion, Question, Review
lazy from ghfr.cases.case import Case
lazy from ghfr.cases.case_manager import Cases
lazy from ghfr.cases.probes import Probe
lazy from ghfr.cases.reverse_search import Watched
lazy from ghfr.cases.shortlist import Entry
lazy from ghfr.cases.stored_search import Record
lazy from ghfr.cases.summaries import Contents, Summary, Tried
lazy from ghfr.cases.users import User, Users
lazy from ghfr.channels.base import Channel, ChannelSettings, Collection, DescriptorCache, SerializedProbe, Trace
lazy from ghfr.channels.embedding.embedders import Embedder
lazy from ghfr.channels.fitting_data import FittingData, Pair
lazy from ghfr.channels.network.settings import Network
lazy from ghfr.channels.patches.descriptors.hog import Hog
lazy from ghfr.channels.patches.descriptors.orientation_histogram import Edges
lazy from ghfr.channels.patches.descriptors.sift import Sift
lazy from ghfr.channels.patches.descriptors.surf import Surf
lazy from ghfr.channels.patches.feature import Descriptor, Feature
lazy from ghfr.channels.patches.settings import Patches
lazy from ghfr.channels.reference_removal import ReferenceRemoval
lazy from ghfr.evaluation.paper.figures import Figures, figures
lazy from ghfr.evaluation.protocol import Protocol
lazy from ghfr.evaluation.results import Evaluation
lazy from ghfr.evaluation.runner import evaluate
lazy from ghfr.evaluation.split_runner import Matcher
lazy from ghfr.gallery.gallery import Gallery
lazy from ghfr.gallery.results import Change, Doubt, Enrolment, Misfit, People
lazy from ghfr.gallery.storage.audit_context import logged_as
lazy from ghfr.inputs.manifests.column_mapping import Layout
lazy from ghfr.inputs.sample import Picture
lazy from ghfr.inputs.score_matrix import ScoreMatrix
lazy from ghfr.model.cohort_normalization import HubCorrection
lazy from ghfr.model.model import Model
lazy from ghfr.model.presets import PRESETS, Preset
lazy from ghfr.model.template_export import Templates, score_matrix, templates
lazy from ghfr.preprocessing.aligned_face import Face
lazy from ghfr.preprocessing.masks import REGIONS, Stroke
lazy from ghfr.preprocessing.previews import (
    find_faces,
    read_image,
)
lazy from ghfr.reports.array_export import write_scores, write_templates
lazy from ghfr.reports.case_export import export_case
lazy from ghfr.reports.case_report import write_case_report
lazy from ghfr.reports.evaluation_report import write_evaluation, write_figures
lazy from ghfr.reports.search_report import write_comparison, write_report
lazy from ghfr.runtime.codes import ErrorCode, NoticeCode
lazy from ghfr.runtime.errors import Failure, GhfrError, ImageError
lazy from ghfr.runtime.notices import Notice, noticing
lazy from ghfr.runtime.progress import progress
lazy from ghfr.search.comparison import Comparison
lazy from ghfr.search.query import Query
lazy from ghfr.search.results import Candidate, Filtered, Photo, Result
lazy from ghfr.web.server import serve

__all__ = [
    "PRESETS",
    "REGIONS",
    "Alert",
    "Backbone",
    "Candidate",
    "Case",
    "Cases",
    "Change",
    "Channel",
    "ChannelSettings",
    "Collection",
    "Comparison",
    "Contents",
    "Descriptor",
    "DescriptorCache",
    "Doubt",
    "Edges",
    "Embedder",
    "Enrolment",
    "Entry",
    "ErrorCode",
    "Evaluation",
    "Face",
    "Failure",
    "Feature",
    "Figures",
    "Filtered",
    "FittingData",
    "Gallery",
    "GhfrError",
    "Hog",
    "HubCorrection",
    "ImageError",
    "Layout",
    "Matcher",
    "Misfit",
    "Model",
    "Network",
    "Notice",
    "NoticeCode",
    "Opinion",
    "Pair",
    "Patches",
    "People",
    "Photo",
    "Picture",
    "Preset",
    "Probe",
    "Protocol",
    "Query",
    "Question",
    "Record",
    "ReferenceRemoval",
    "Result",
    "Review",
    "ScoreMatrix",
    "SerializedProbe",
    "Sift",
    "Stroke",
    "Summary",
    "Surf",
    "Templates",
    "Trace",
    "Tried",
    "User",
    "Users",
    "VerificationThresholds",
    "Watched",
    "download",
    "enroll",
    "evaluate",
    "export_case",
    "figures",
    "find_faces",
    "fit",
    "fit_photos",
    "logged_as",
    "noticing",
    "progress",
    "read_image",
    "score_matrix",
    "serve",
    "sync",
    "templates",
    "verify",
    "write_case_report",
    "write_comparison",
    "write_evaluation",
    "write_figures",
    "write_report",
    "write_scores",
    "write_templates",
]
