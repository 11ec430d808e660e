PRAGMA page_size = 512;
CREATE TABLE StringIds (id, value);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, returnValue, nameId);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, globalPid, correlationId, demangledName, gridX, gridY, gridZ);
CREATE TABLE NVTX_EVENTS (start, end, globalTid, text, textId, eventType);
INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel'), (2, 'gemm');
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1000, 2000, 16777217, 5, 0, 1);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (3000, 900000, 0, 16777216, 5, 2, 8, 1, 1);
INSERT INTO NVTX_EVENTS VALUES (500, 2000000, 16777217, 'ProfilerStep#1', NULL, 59);
