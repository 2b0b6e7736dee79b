---
minor_changes:
  - The controller needs the Python package ``urllib3``, which ``kubernetes`` brings along, to reach the API server.
  - A proxy may be ``https://`` or, with ``PySocks``, ``socks5://``.
  - node_drain - the result ``terminating`` lists deleted pods that were not waited for.
security_fixes:
  - A kubeconfig's impersonation (``as``, ``as-uid``, ``as-groups``, ``as-user-extra``) is honoured. It was dropped, so
    requests had the rights of the account itself.
  - An OIDC issuer's certificate is verified also when the kubeconfig names no CA for it.
bugfixes:
  - The API client honours ``Retry-After``, and lists again when a paged list expires.
  - OIDC logins work for public clients and without an ``id-token``. A replaced refresh token is saved to the kubeconfig.
  - A kubeconfig's ``disable-compression``, ``provideClusterInfo`` and ``installHint`` work. An unknown field of its user, a
    missing user, ``interactiveMode`` ``Always`` and an unsupported ``auth-provider`` are refused by name.
  - A slow answer from the API server is no longer taken for a difference between clocks.
  - A pod that is stuck terminating is named before the cordon, or passed over if only finalizers hold it.
  - node_drain - a budget over pods that an operator's own kind owns is waited for instead of refused.
  - Remedies of the drain and the connection name the playbooks' variables.
  - A pod that does not start is explained by its own newest warning, not an older one or an earlier pod's.
