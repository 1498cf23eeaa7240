# A study's coordinator, on the lead's host. Copy this file to a folder of your own, beside a .env
# file that sets its variables. docs/deploy.md has the steps.

services:
  coordinator:
    image: ${FEDMTL_IMAGE:-fedmtl}
    pull_policy: never
    # Secrets are readable by their owner alone, so the container runs as that owner.
    user: ${FEDMTL_USER:?set it to your UID:GID}
    command: [serve, study, --listen, "0.0.0.0:7443", --health-port, "7000"]
    ports: ["${FEDMTL_PUBLISH:-7443}:7443"]
    healthcheck:
      test: [CMD, fedmtl-health, "7000"]
      interval: 5s
    volumes:
      - type: bind
        source: ${FEDMTL_STUDY:-./study}
        target: /data/study
        # With an option given, Compose refuses a missing folder, where it would make one for root.
        bind: {propagation: rprivate}
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
