# Keys of the mesh config that an upgrade or a rollback affects. A bare number is a minor: 8 means 1.8.
# Keys under defaultConfig are also those of the proxy.istio.io/config annotation. A list adds no step to a path.
# Source: mesh/v1alpha1 in istio/api, at each tag.
- {path: mixerCheckServer, deprecated: 7, removed: 8, replacement: an AuthorizationPolicy}
- {path: disablePolicyChecks, deprecated: 7, removed: 8, replacement: an AuthorizationPolicy}
- {path: policyCheckFailOpen, deprecated: 7, removed: 8, replacement: an AuthorizationPolicy}
- {path: enableClientSidePolicyCheck, removed: 8, replacement: an AuthorizationPolicy}
- {path: mixerReportServer, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: sidecarToTelemetrySessionAffinity, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: disableMixerHttpReports, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: disableReportBatch, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: reportBatchMaxEntries, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: reportBatchMaxTime, deprecated: 7, removed: 8, replacement: the Telemetry API}
- {path: mixerAddress, deprecated: 3, removed: 8}
- {path: sdsUdsPath, deprecated: 5, removed: 8}
- {path: sdsRefreshDelay, removed: 8}
- {path: enableSdsTokenMount, removed: 8}
- {path: sdsUseK8sSaJwt, removed: 8}
- {path: authPolicy, deprecated: 3, removed: 9, replacement: a PeerAuthentication}
- {path: rdsRefreshDelay, deprecated: 3, removed: 9}
- {path: thriftConfig, removed: 17}
- {path: certificates, deprecated: 15, inert: 18, replacement: an issuer such as cert-manager}
- {path: verifyCertificateAtClient, deprecated: 12, replacement: the TLS settings of a DestinationRule}
- {path: extensionProviders.lightstep, deprecated: 17, inert: 27, replacement: the opentelemetry provider}
- {path: extensionProviders.opencensus, deprecated: 19, inert: 23, replacement: the opentelemetry provider}
- {path: extensionProviders.stackdriver, inert: 23, replacement: the opentelemetry and prometheus providers}
- {path: extensionProviders.envoyExtAuthzHttp.includeHeadersInCheck, deprecated: 10,
   replacement: includeRequestHeadersInCheck}
- {path: defaultConfig.connectTimeout, removed: 6, replacement: the mesh's own connectTimeout}
- {path: defaultConfig.parentShutdownDuration, removed: 17, replacement: terminationDrainDuration}
- {path: defaultConfig.tracing.lightstep.secure, removed: 6, replacement: tracing.tlsSettings}
- {path: defaultConfig.tracing.lightstep.cacertPath, removed: 6, replacement: tracing.tlsSettings}
- {path: defaultConfig.tracing.lightstep, inert: 15, replacement: the opentelemetry provider}
- {path: defaultConfig.tracing.stackdriver, inert: 23, replacement: the opentelemetry provider}
- {path: defaultConfig.tracing.openCensusAgent, inert: 25, replacement: the opentelemetry provider}
- {path: defaultConfig.sds, deprecated: 14}
- {path: defaultConfig.zipkinAddress, deprecated: 3, replacement: tracing.zipkin.address}
- {path: defaultConfig.envoyMetricsServiceAddress, deprecated: 3, replacement: envoyMetricsService.address}
- {path: defaultConfig.discoveryRefreshDelay, deprecated: 3}
- {path: defaultConfig.availabilityZone, deprecated: 3}
- {path: defaultConfig.extraStatTags, deprecated: 21}
- {path: defaultConfig.proxyMetadata.ISTIO_META_DNS_AUTO_ALLOCATE, deprecated: 25,
   replacement: the addresses in ServiceEntry status}

# An older revision skips these.
- {path: proxyInboundListenPort, added: 18}
- {path: tlsDefaults, added: 18}
- {path: inboundTrafficPolicy, added: 22}
- {path: serviceScopeConfigs, added: 27}
- {path: hboneIdleTimeout, added: 29}
- {path: zoneAwareLbSetting, added: 31}
- {path: defaultTrafficPolicy, added: 31}
- {path: serviceEntryVisibility, added: 31}
- {path: defaultInboundHttpRetryPolicy, added: 32}
- {path: defaultConfig.proxyHeaders, added: 19}
- {path: defaultConfig.fileFlushInterval, added: 29}
- {path: defaultConfig.fileFlushMinSizeKb, added: 29}
- {path: defaultConfig.statsCompression, added: 29}
- {path: defaultConfig.connectionSettings, added: 31}
