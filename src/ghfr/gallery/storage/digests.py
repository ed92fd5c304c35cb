"""Domain-separated digests, by which a gallery recognizes a name or an image that it no longer stores.

Each digest is the first 32 hexadecimal digits of a SHA-256. Digests are stored, so the domain strings must not change.
"""

import hashlib


def hash_subject(subject_name: str) -> str:
    """Return the digest of `subject_name`."""
    return _compute_digest("subject", subject_name.encode(errors="replace"))


def hash_image(image_sha256: str) -> str:
    """Return the digest of the image whose content hash is `image_sha256`."""
    return _compute_digest("image", image_sha256.encode())


def hash_subject_image_pair(subject_digest: str, image_sha256: str) -> str:
    """Return the digest of the image `image_sha256` as enrolled under the subject with `subject_digest`."""
    return _compute_digest("filing", f"{subject_digest} {image_sha256}".encode())


def hash_case_reference(reference: str) -> str:
    """Return the digest of a case's `reference`."""
    return _compute_digest("case", reference.encode(errors="replace"))


def hash_token(token_hash: str) -> str:
    """Return the digest of the access token whose stored hash is `token_hash`."""
    return _compute_digest("token", token_hash.encode())


def hash_reference_crop(crop_bytes: bytes) -> str:
    """Return the digest of `crop_bytes`, the pixels of one aligned face in a model's representation set."""
    return _compute_digest("reference", crop_bytes)


def _compute_digest(domain: str, content: bytes) -> str:
    return hashlib.sha256(f"ghfr {domain}\0".encode() + content).hexdigest()[:32]
