-- Marks a real capture as a user would: a range of the domain Module for each call of a module.
CREATE TABLE MSTX_EVENTS (startNs, endNs, eventType, message, globalTid, domainId, connectionId);
CREATE TEMP VIEW calls AS
    SELECT CAST(startNs AS INTEGER) AS startNs, CAST(endNs AS INTEGER) AS endNs, globalTid,
           'My' || rtrim(rtrim(substr(value, 12), '0123456789'), '_') AS class
    FROM PYTORCH_API JOIN STRING_IDS ON id = name WHERE value LIKE 'nn.Module: %';
INSERT INTO STRING_IDS (value) SELECT class FROM calls UNION SELECT 'Module';
INSERT INTO MSTX_EVENTS
    SELECT startNs, endNs, 2, (SELECT id FROM STRING_IDS WHERE value = class), globalTid,
           (SELECT id FROM STRING_IDS WHERE value = 'Module'), 4000000000
    FROM calls;
