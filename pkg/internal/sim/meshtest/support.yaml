# A part of the catalog of 2026-11-13, for tests.
kind: SupportCatalog/v1
date: "2026-11-13"
minors:
  - {latest: 1.27.9, released: "2025-08-11", endOfLife: "2026-04-07"}
  - {latest: 1.28.10, released: "2025-11-05", endOfLife: "2026-07-01"}
  - {latest: 1.29.10, released: "2026-02-16", endOfLife: "2026-10-15"}
  - {latest: 1.30.8, released: "2026-05-14", endOfLife: "2026-12-16", expected: true}
  - {latest: 1.31.4, released: "2026-08-27", endOfLife: 2027-03, expected: true}
  - {latest: 1.32.0, released: "2026-11-09", endOfLife: 2027-06, expected: true}
bulletins:
  - id: ISTIO-SECURITY-2026-005
    published: "2026-06-24"
    cvss: "7.5"
    affects:
      - {first: 1.28.0, fixed: 1.28.9}
      - {first: 1.29.0, fixed: 1.29.5}
      - {first: 1.30.0, fixed: 1.30.2}
  - id: ISTIO-SECURITY-2026-006
    published: "2026-08-26"
    cvss: "7.7"
    affects:
      - {first: 1.29.0, fixed: 1.29.7}
      - {first: 1.30.0, fixed: 1.30.4}
    olderToo: true
  - id: ISTIO-SECURITY-2026-007
    published: "2026-10-15"
    cvss: "7.7"
    affects:
      - {first: 1.29.0, fixed: 1.29.9}
      - {first: 1.30.0, fixed: 1.30.6}
      - {first: 1.31.0, fixed: 1.31.2}
  - id: ISTIO-SECURITY-2026-008
    published: "2026-10-21"
    affects:
      - {first: 1.29.0, fixed: 1.29.10}
      - {first: 1.30.0, fixed: 1.30.7}
      - {first: 1.31.0, fixed: 1.31.3}
  - id: ISTIO-SECURITY-2026-009
    published: "2026-11-06"
    cvss: "8.2"
    affects:
      - {first: 1.30.0, fixed: 1.30.8}
      - {first: 1.31.0, fixed: 1.31.4}
