-- An export of Nsight Systems: one process on device 0 runs a model of two blocks. Times are in ns.
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES
    (1, 'cudaLaunchKernel_v7000'), (2, 'gemm'), (3, 'rms_norm_kernel'), (4, 'argmax'), (5, 'RMSNorm');
CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
INSERT INTO NVTX_EVENTS VALUES
    (1000, 9000, 59, 'QwenModel', NULL, 117440519),
    (1100, 2000, 59, NULL, 5, 117440519),
    (1200, 1900, 59, 'vllm::rms_norm, op_id = 1', NULL, 117440519),
    (2100, 3000, 59, 'RowParallelLinear', NULL, 117440519),
    (2200, 2900, 59, 'aten::mm, op_id = 2', NULL, 117440519),
    (3100, 4000, 59, NULL, 5, 117440519),
    (3200, 3900, 59, 'vllm::rms_norm, op_id = 3', NULL, 117440519),
    (4100, 5000, 59, 'RowParallelLinear', NULL, 117440519),
    (4200, 4900, 59, 'aten::mm, op_id = 4', NULL, 117440519),
    (9100, 9900, 59, 'Sampler', NULL, 117440519);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
    (1300, 1400, 117440519, 1, 1), (2300, 2400, 117440519, 2, 1), (3300, 3400, 117440519, 3, 1),
    (4300, 4400, 117440519, 4, 1), (9300, 9400, 117440519, 5, 1);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, demangledName);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
    (10000, 20000, 0, 7, 1, 117440512, 3), (20000, 100000, 0, 7, 2, 117440512, 2),
    (100000, 110000, 0, 7, 3, 117440512, 3), (110000, 190000, 0, 7, 4, 117440512, 2),
    (190000, 210000, 0, 7, 5, 117440512, 4);
