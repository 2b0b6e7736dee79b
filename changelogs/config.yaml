---
title: nodeops.cpu_manager
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
prelude_section_name: release_summary
trivial_section_name: trivial
use_fqcn: true
output:
  - file: CHANGELOG.md
    format: md
    global_toc: false
    per_release_toc: false
