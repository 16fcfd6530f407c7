/* snapshot_header.h - the first document of a snapshot. Those after it in the same file are the
 * objects of a cluster, as they stood at its `takenAt`. */
#pragma once

#define SNAPSHOT_GROUP "allot.scheduler/"
#define SNAPSHOT_VERSION SNAPSHOT_GROUP "v1"
#define SNAPSHOT_KIND "Snapshot"
