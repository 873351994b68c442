-- As much of the profiler's database as the recipes read.
CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT UNIQUE);
CREATE TABLE META_DATA (name TEXT, value TEXT);
CREATE TABLE RANK_DEVICE_MAP (rankId INTEGER, deviceId INTEGER);
CREATE TABLE STEP_TIME (id INTEGER, startNs INTEGER, endNs INTEGER);
CREATE TABLE CONNECTION_IDS (id INTEGER, connectionId INTEGER);
CREATE TABLE PYTORCH_API (startNs, endNs, globalTid, connectionId, name, type);
CREATE TABLE CANN_API (startNs, endNs, type, globalTid, connectionId, name);
CREATE TABLE MSTX_EVENTS (startNs, endNs, eventType, message, globalTid, domainId, connectionId);
CREATE TABLE TASK (
    startNs, endNs, deviceId, connectionId, globalTaskId, taskType, contextId, streamId, taskId, modelId
);
CREATE TABLE COMPUTE_TASK_INFO (
    globalTaskId, name, taskType, opType, inputDataTypes, inputShapes, outputShapes
);
CREATE TABLE COMMUNICATION_OP (opName, startNs, endNs, connectionId, groupName, opId, opType);
CREATE TABLE COMMUNICATION_TASK_INFO (globalTaskId, taskType, planeId, groupName, srcRank, dstRank, opId);
CREATE TABLE ENUM_HCCL_DATA_TYPE (id INTEGER, name TEXT);
INSERT INTO ENUM_HCCL_DATA_TYPE VALUES (3, 'FP16'), (4, 'FP32'), (11, 'BFP16');
