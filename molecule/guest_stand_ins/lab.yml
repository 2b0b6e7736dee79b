---
guest: true
nodes:
  - {name: guest, guest: true}
  - {name: sandbox}
