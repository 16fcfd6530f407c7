apiVersion: v2
name: allot
description: A scheduler that shares a GPU cluster between teams
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduler, gpu, quota, kai-scheduler, kueue]
