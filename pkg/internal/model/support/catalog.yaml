# Istio's support dates, latest patches and security bulletins. Do not edit: run make catalog.
kind: SupportCatalog/v1
date: "2026-11-13"
minors:
  - {latest: 1.16.7, released: "2022-11-15", endOfLife: "2023-07-25"}
  - {latest: 1.17.8, released: "2023-02-14", endOfLife: "2023-10-27"}
  - {latest: 1.18.7, released: "2023-06-03", endOfLife: "2024-01-04"}
  - {latest: 1.19.10, released: "2023-09-05", endOfLife: "2024-04-24"}
  - {latest: 1.20.8, released: "2023-11-14", endOfLife: "2024-06-25"}
  - {latest: 1.21.6, released: "2024-03-13", endOfLife: "2024-09-27"}
  - {latest: 1.22.8, released: "2024-05-13", endOfLife: "2025-01-22"}
  - {latest: 1.23.6, released: "2024-08-14", endOfLife: "2025-04-16"}
  - {latest: 1.24.6, released: "2024-11-07", endOfLife: "2025-06-24"}
  - {latest: 1.25.5, released: "2025-03-03", endOfLife: "2025-09-30"}
  - {latest: 1.26.8, released: "2025-05-08", endOfLife: "2025-12-22"}
  - {latest: 1.27.9, released: "2025-08-11", endOfLife: "2026-04-07"}
  - {latest: 1.28.10, released: "2025-11-05", endOfLife: "2026-07-01"}
  - {latest: 1.29.10, released: "2026-02-16", endOfLife: "2026-10-15"}
  - {latest: 1.30.8, released: "2026-05-14", endOfLife: "2026-12-16", expected: true}
  - {latest: 1.31.4, released: "2026-08-27", endOfLife: 2027-03, expected: true}
  - {latest: 1.32.0, released: "2026-11-09", endOfLife: 2027-06, expected: true}
bulletins:
  - id: ISTIO-SECURITY-2023-001
    published: "2023-04-04"
    cvss: "8.2"
    affects:
      - {first: 1.16.0, fixed: 1.16.4}
      - {first: 1.17.0, fixed: 1.17.2}
  - id: ISTIO-SECURITY-2023-002
    published: "2023-07-14"
    cvss: "7.5"
    affects:
      - {first: 1.16.0, fixed: 1.16.6}
      - {first: 1.17.0, fixed: 1.17.4}
      - {first: 1.18.0, fixed: 1.18.1}
    olderToo: true
  - id: ISTIO-SECURITY-2023-003
    published: "2023-07-25"
    cvss: "7.5"
    affects:
      - {first: 1.16.0, fixed: 1.16.7}
      - {first: 1.17.0, fixed: 1.17.5}
      - {first: 1.18.0, fixed: 1.18.2}
    olderToo: true
  - id: ISTIO-SECURITY-2023-004
    published: "2023-10-10"
    cvss: "7.5"
    affects:
      - {first: 1.17.0, fixed: 1.17.8}
      - {first: 1.18.0, fixed: 1.18.5}
      - {first: 1.19.0, fixed: 1.19.3}
    olderToo: true
  - id: ISTIO-SECURITY-2023-005
    published: "2023-12-11"
    affects:
      - {first: 1.18.0, fixed: 1.18.6}
      - {first: 1.19.0, fixed: 1.19.5}
      - {first: 1.20.0, fixed: 1.20.1}
    olderToo: true
  - id: ISTIO-SECURITY-2024-001
    published: "2024-02-08"
    cvss: "8.6"
    affects:
      - {first: 1.19.0, fixed: 1.19.7}
      - {first: 1.20.0, fixed: 1.20.3}
    olderToo: true
  - id: ISTIO-SECURITY-2024-002
    published: "2024-04-08"
    cvss: "7.5"
    affects:
      - {first: 1.19.0, fixed: 1.19.9}
      - {first: 1.20.0, fixed: 1.20.5}
      - {first: 1.21.0, fixed: 1.21.1}
    olderToo: true
  - id: ISTIO-SECURITY-2024-003
    published: "2024-04-22"
    cvss: "7.5"
    affects:
      - {first: 1.19.0, fixed: 1.19.10}
      - {first: 1.20.0, fixed: 1.20.6}
      - {first: 1.21.0, fixed: 1.21.2}
    olderToo: true
  - id: ISTIO-SECURITY-2024-004
    published: "2024-06-04"
    cvss: "7.5"
    affects:
      - {first: 1.20.0, fixed: 1.20.7}
      - {first: 1.21.0, fixed: 1.21.3}
      - {first: 1.22.0, fixed: 1.22.1}
    olderToo: true
  - id: ISTIO-SECURITY-2024-005
    published: "2024-06-27"
    cvss: "7.5"
    affects:
      - {first: 1.21.0, fixed: 1.21.4}
      - {first: 1.22.0, fixed: 1.22.2}
  - id: ISTIO-SECURITY-2024-006
    published: "2024-09-19"
    cvss: "7.5"
    affects:
      - {first: 1.22.0, fixed: 1.22.5}
      - {first: 1.23.0, fixed: 1.23.2}
  - id: ISTIO-SECURITY-2024-007
    published: "2024-12-18"
    cvss: "7.5"
    affects:
      - {first: 1.22.0, fixed: 1.22.7}
      - {first: 1.23.0, fixed: 1.23.4}
      - {first: 1.24.0, fixed: 1.24.2}
  - id: ISTIO-SECURITY-2025-001
    published: "2025-09-03"
    cvss: "7.5"
    affects:
      - {first: 1.25.0, fixed: 1.25.5}
      - {first: 1.26.0, fixed: 1.26.4}
      - {first: 1.27.0, fixed: 1.27.1}
  - id: ISTIO-SECURITY-2025-002
    published: "2025-10-20"
    cvss: "6.6"
    affects:
      - {first: 1.26.0, fixed: 1.26.6}
      - {first: 1.27.0, fixed: 1.27.3}
  - id: ISTIO-SECURITY-2025-003
    published: "2025-12-03"
    cvss: "8.1"
    affects:
      - {first: 1.26.0, fixed: 1.26.7}
      - {first: 1.27.0, fixed: 1.27.4}
      - {first: 1.28.0, fixed: 1.28.1}
  - id: ISTIO-SECURITY-2025-004
    published: "2025-12-22"
    cvss: "5.3"
    affects:
      - {first: 1.26.0, fixed: 1.26.8}
      - {first: 1.27.0, fixed: 1.27.5}
      - {first: 1.28.0, fixed: 1.28.2}
  - id: ISTIO-SECURITY-2026-001
    published: "2026-03-10"
    cvss: "8.7"
    affects:
      - {first: 1.27.0, fixed: 1.27.8}
      - {first: 1.28.0, fixed: 1.28.5}
      - {first: 1.29.0, fixed: 1.29.1}
  - id: ISTIO-SECURITY-2026-003
    published: "2026-04-20"
    cvss: "5.4"
    affects:
      - {first: 1.28.0, fixed: 1.28.6}
      - {first: 1.29.0, fixed: 1.29.2}
  - id: ISTIO-SECURITY-2026-004
    published: "2026-06-04"
    cvss: "7.5"
    affects:
      - {first: 1.28.0, fixed: 1.28.8}
      - {first: 1.29.0, fixed: 1.29.4}
      - {first: 1.30.0, fixed: 1.30.1}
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
