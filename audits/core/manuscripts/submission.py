"""A file that was submitted for a journal check: its digest, its statements, and what the editor declares about it."""

import hashlib
from typing import Annotated

from pydantic import Field

from audits.core.claims.manuscript import Manuscript, StudyId
from audits.core.manuscripts.check_results import SourceFile
from audits.core.manuscripts.reader_process import extract_in_child_process
from audits.core.manuscripts.statements import Extraction
from registry.core.base.errors import InputError, Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.base import ListOf, Name, Spec
from registry.core.specs.loader import parse_spec

_MAX_CITED_IDS, _MAX_FINDING_NAMES = 500, 50


class Declarations(Spec):
    """What the editor adds to the file. The fields are those of `Manuscript`."""

    study: StudyId | None = None
    link: Name | None = None
    cites: Annotated[ListOf[StudyId], Field(max_length=_MAX_CITED_IDS)] = ()
    acknowledges: Annotated[ListOf[Name], Field(max_length=_MAX_FINDING_NAMES)] = ()
    post_hoc: bool = False


class Submission(FrozenModel):
    file: SourceFile
    extraction: Extraction
    declarations: Declarations

    def build_manuscript(self, linked_study: str | None) -> Manuscript:
        """Return the declarations of the editor and of the text. `linked_study` is the review link's study, if any."""
        extraction, declarations = self.extraction, self.declarations
        study = declarations.study or linked_study or extraction.study
        if study is None:
            ids_text = f"cites {', '.join(extraction.study_ids[:5])}" if extraction.study_ids else "has no study id"
            raise InputError(Problem("no-study", f"The file {ids_text}.", "Specify its own study's id.", key="study"))
        is_study_id_known = study.upper() in extraction.study_ids or study == linked_study
        if extraction.is_claims_table and extraction.study_ids and not is_study_id_known:
            message = f"The table's study id is {extraction.study_ids[0]}, not {study}."
            raise InputError(Problem("other-study", message, "Check the study id.", key="study"))
        manuscript_study_id = study.upper() if study.upper() in extraction.study_ids else extraction.study
        cited_ids = [study_id for study_id in extraction.study_ids if study_id != manuscript_study_id]
        document = {
            "study": study,
            "claims": [],
            "cites": [*declarations.cites, *cited_ids[:_MAX_CITED_IDS]],
            "acknowledges": [*declarations.acknowledges, *extraction.finding_names[:_MAX_FINDING_NAMES]],
            "prespecified": not (declarations.post_hoc or extraction.is_post_hoc),
            "link": declarations.link,
        }
        return parse_spec(Manuscript, document)


def read_submission(content: bytes, file_name: str, declarations: Declarations) -> Submission:
    """Extract the statements in `content`. Raise InputError, which names `file_name`, if it cannot be read."""
    return Submission(
        file=SourceFile(sha256=hashlib.sha256(content).hexdigest(), size=len(content)),
        extraction=extract_in_child_process(content, file_name),
        declarations=declarations,
    )
