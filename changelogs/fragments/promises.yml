---
minor_changes:
  - The new page ``docs/compatibility.md`` says what an upgrade keeps. It is tested against recordings of 0.1.0.
