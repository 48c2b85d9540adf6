apiVersion: v2
name: masthead
description: Find and track swimmers, boats and unknown objects in drone video over water
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [drone, search-and-rescue, tracking, kafka]
annotations:
  licenses: AGPL-3.0-only
