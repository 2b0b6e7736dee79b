"""Options of every module that talks to the API server."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - The path of a kubeconfig on the controller, or its content as a dictionary.
      - Without it E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG) and C(~/.kube/config) are tried, then the service account of
        the pod that runs Ansible. None of them is read when O(host) comes with credentials.
    type: raw
  context:
    description: The kubeconfig's context to use instead of its current one. Also E(K8S_AUTH_CONTEXT).
    type: str
  host:
    description: The API server's URL. Overrides the kubeconfig's. Also E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: A bearer token. Also E(K8S_AUTH_API_KEY).
    type: str
  username:
    description: A user for HTTP basic authentication. Also E(K8S_AUTH_USERNAME).
    type: str
  password:
    description: The password of O(username). Also E(K8S_AUTH_PASSWORD).
    type: str
  ca_cert:
    description: The path of the CA certificate that signed the API server's. Also E(K8S_AUTH_SSL_CA_CERT).
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: The path of a client certificate. Also E(K8S_AUTH_CERT_FILE).
    type: path
    aliases: [cert_file]
  client_key:
    description: The path of the client certificate's key. Also E(K8S_AUTH_KEY_FILE).
    type: path
    aliases: [key_file]
  validate_certs:
    description:
      - Whether to verify the API server's certificate. Also E(K8S_AUTH_VERIFY_SSL).
      - It is verified unless this or the kubeconfig says otherwise.
    type: bool
    aliases: [verify_ssl]
  proxy:
    description:
      - The C(http://), C(https://) or C(socks5://) URL of a proxy. Also E(K8S_AUTH_PROXY).
      - Without it the kubeconfig's C(proxy-url) applies, then E(HTTPS_PROXY) with E(NO_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and CIDR ranges to reach directly, separated by commas. Also E(K8S_AUTH_NO_PROXY).
    type: str
  persist_config:
    description:
      - Whether to write refreshed OIDC tokens back to the kubeconfig file. Also E(K8S_AUTH_PERSIST_CONFIG).
      - Unless this is set, they are written only when the issuer has replaced the refresh token.
    type: bool
requirements:
  - The Python package C(urllib3), 1.26.5 or newer, on the controller, and C(PySocks) for a C(socks5://) proxy.
  - The Python package C(kubernetes), 31 or newer, on the controller, to read a kubeconfig.
notes:
  - A kubeconfig's impersonation (C(as)) applies to every request.
  - Requests go out from the controller, whichever host the task runs for.
  - When O(kubeconfig) is given as an option, C(K8S_AUTH_*) variables cannot change its server or credentials.
"""
