"""The sections of a document. A new one is a function here, and a line in `api.answers.describing.SECTIONS`."""
