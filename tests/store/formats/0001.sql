BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at_unix_s DOUBLE NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1799079010901152,0.0,'{"id":"1799079010901152","kind":"task.created","subject":"T0008","at_unix_s":0.0,"body":{"id":"T0008","pallet":"P0008","from":"15#_L1_04","to":"13#_L4_05","priority":0,"status":"pending","location":null,"note":null}}');
INSERT INTO "events" VALUES(1799079010901153,39.2527833782581,'{"id":"1799079010901153","kind":"task.placed","subject":"T0007","at_unix_s":39.25278337825806,"body":{"id":"T0007","pallet":"P0007","from":"13#_L5_03","to":"15#_L4_06","priority":0,"status":"pending","location":"13#_L5_03","note":null}}');
INSERT INTO "events" VALUES(1799079010901154,670.151443964113,'{"id":"1799079010901154","kind":"task.started","subject":"T0007","at_unix_s":670.1514439641132,"body":{"id":"T0007","pallet":"P0007","from":"13#_L5_03","to":"15#_L4_06","priority":0,"status":"running","location":"13#_L5_03","note":null}}');
INSERT INTO "events" VALUES(1799079010901155,966.211943588041,'{"id":"1799079010901155","kind":"alarm.raised","subject":"21c8d0e50f0c","at_unix_s":966.2119435880412,"body":{"id":"21c8d0e50f0c","kind":"machine_fault","subject":"hoist-15","cause":"hoist-15 has fault 1","remedy":"Remove the cause on the spot, then reset the fault.","task":null,"pallet":null,"raised_unix_s":966.2119435880412,"acknowledged_by":null}}');
INSERT INTO "events" VALUES(1799079010901156,539.765422602646,'{"id":"1799079010901156","kind":"task.unplaced","subject":"T6","at_unix_s":539.7654226026459,"body":{"id":"T6","pallet":"P6","from":"B2_L1_01","to":"B3_L1_02","priority":0,"status":"pending","location":null,"note":null}}');
INSERT INTO "events" VALUES(1799079010901157,872.766225942584,'{"id":"1799079010901157","kind":"task.reprioritised","subject":"T6","at_unix_s":872.7662259425838,"body":{"id":"T6","pallet":"P6","from":"B2_L1_01","to":"B3_L1_02","priority":1,"status":"running","location":"1-1-2","note":"cancelled by a person"}}');
INSERT INTO "events" VALUES(1799079010901158,984.80679177167,'{"id":"1799079010901158","kind":"alarm.cleared","subject":"21c8d0e50f0c","at_unix_s":984.8067917716696,"body":{"id":"21c8d0e50f0c","kind":"machine_fault","subject":"hoist-15","cause":"hoist-15 has fault 1","remedy":"Remove the cause on the spot, then reset the fault.","task":null,"pallet":null,"raised_unix_s":966.2119435880412,"acknowledged_by":null}}');
INSERT INTO "events" VALUES(1799079010901159,829.110746648795,'{"id":"1799079010901159","kind":"task.located","subject":"T2","at_unix_s":829.1107466487952,"body":{"id":"T2","pallet":"P2","from":"B3_L1_01","to":"B1_L2_02","priority":0,"status":"running","location":"B2_L1_BUFFER","note":null}}');
INSERT INTO "events" VALUES(1799079010901160,1180.58225015715,'{"id":"1799079010901160","kind":"task.moved","subject":"T0007","at_unix_s":1180.582250157153,"body":{"id":"T0007","pallet":"P0007","from":"13#_L5_03","to":"15#_L4_06","priority":0,"status":"running","location":"hik-15","note":null}}');
INSERT INTO "events" VALUES(1799079010901161,31.8914483357611,'{"id":"1799079010901161","kind":"task.held","subject":"T1","at_unix_s":31.891448335761144,"body":{"id":"T1","pallet":"P1","from":"B1_L2_01","to":"B3_L1_02","priority":0,"status":"held","location":"B2_L1_02","note":null}}');
INSERT INTO "events" VALUES(1799079010901162,83.2649569652645,'{"id":"1799079010901162","kind":"task.released","subject":"T1","at_unix_s":83.26495696526455,"body":{"id":"T1","pallet":"P1","from":"B1_L2_01","to":"B3_L1_02","priority":0,"status":"running","location":"B2_L1_02","note":null}}');
INSERT INTO "events" VALUES(1799079010901163,1215.58225015715,'{"id":"1799079010901163","kind":"task.done","subject":"T0007","at_unix_s":1215.582250157153,"body":{"id":"T0007","pallet":"P0007","from":"13#_L5_03","to":"15#_L4_06","priority":0,"status":"done","location":"15#_L4_06","note":null}}');
INSERT INTO "events" VALUES(1799079010901164,866.732507693441,'{"id":"1799079010901164","kind":"task.cancelling","subject":"T6","at_unix_s":866.7325076934408,"body":{"id":"T6","pallet":"P6","from":"B2_L1_01","to":"B3_L1_02","priority":1,"status":"running","location":"1-1-2","note":"cancelled by a person"}}');
INSERT INTO "events" VALUES(1799079010901165,994.491073713874,'{"id":"1799079010901165","kind":"task.cancelled","subject":"T6","at_unix_s":994.491073713874,"body":{"id":"T6","pallet":"P6","from":"B2_L1_01","to":"B3_L1_02","priority":1,"status":"cancelled","location":"B1_L1_BUFFER","note":"cancelled by a person"}}');
INSERT INTO "events" VALUES(1799079010901166,371.895233010324,'{"id":"1799079010901166","kind":"task.redirected","subject":"T8","at_unix_s":371.89523301032364,"body":{"id":"T8","pallet":"P8","from":"B3_L1_01","to":"B3_L1_02","priority":0,"status":"running","location":"3-1-1","note":null}}');
INSERT INTO "events" VALUES(1799079010901167,623.49040903893,'{"id":"1799079010901167","kind":"alarm.changed","subject":"2d60a9dc920c","at_unix_s":623.4904090389302,"body":{"id":"2d60a9dc920c","kind":"vehicle_silent","subject":"3-1-1","cause":"3-1-1 has not reported yet.","remedy":"Check its power and its radio. It keeps its lanes until it reports again, or you confirm that it is gone.","task":null,"pallet":null,"raised_unix_s":603.4462165391735,"acknowledged_by":null}}');
CREATE TABLE head (
	term BIGINT NOT NULL, 
	holder TEXT NOT NULL, 
	lease_until_unix_s DOUBLE NOT NULL, 
	events_dropped_to BIGINT NOT NULL
);
INSERT INTO "head" VALUES(0,'',0.0,0);
CREATE TABLE records (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
)
 WITHOUT ROWID

;
INSERT INTO "records" VALUES('alarm','"0"','{"id":"b8b115250300","kind":"pallet_missing","subject":"T1","cause":"Pallet P1 is gone from B1_L2_01.","remedy":"Put it back, say where it is, or confirm that it is lost.","task":"T1","pallet":"P1","raised_unix_s":15.686360887413022,"acknowledged_by":null}');
INSERT INTO "records" VALUES('cell.software_stops','""','true');
INSERT INTO "records" VALUES('outage','"0"','"out_of_service"');
INSERT INTO "records" VALUES('plc.channel','"0"','{"order":{"seq":2,"command":3,"target":2},"open":true,"errand":"58e177b34a6202.1p2","fate":"unfinished","why":""}');
INSERT INTO "records" VALUES('queue','"0"','["T3"]');
INSERT INTO "records" VALUES('safety.hold','"0"','{"name":"building-2","devices":["belt-2-3","belt-3-2","1-1-1","1-1-2","2-1-1","2-1-2"],"principal":"operator","reason":"drill","since_unix_s":145.50752516607008,"settled":true,"area":""}');
INSERT INTO "records" VALUES('safety.latches','"0"','[{"reason":"OUTCOME_UNKNOWN","detail":"may have moved","scope":"device","remedy":"manual_inspection_required","source":"1-1-1","operation_id":"c1","since_unix_s":747.618242708494,"updated_unix_s":747.618242708494}]');
INSERT INTO "records" VALUES('safety.lock','"0"','{"name":"WO-1","devices":[],"principal":"ann","reason":"new ropes","since_unix_s":0.0,"settled":false,"area":""}');
INSERT INTO "records" VALUES('safety.outage','"0"','{"name":"hoist","devices":["hoist"],"principal":"meddler","reason":"for a look","since_unix_s":677.9396033256858,"settled":true,"area":""}');
INSERT INTO "records" VALUES('server.holds','""','{"store_id":"0123","count":2,"place":"host:file:///var/lib/haulway/haulway.audit.jsonl"}');
INSERT INTO "records" VALUES('station','"0"','{"resting":{"pallet":"P3","since_unix_s":154.11317977295573,"ours":true},"keyed":null,"overruled":null,"outage":null}');
INSERT INTO "records" VALUES('station','"1"','{"resting":null,"keyed":"P8","overruled":"P7","outage":null}');
INSERT INTO "records" VALUES('station','"2"','{"resting":null,"keyed":null,"overruled":null,"outage":"out_of_service"}');
INSERT INTO "records" VALUES('store.outage','""','true');
INSERT INTO "records" VALUES('store.restored','""','true');
INSERT INTO "records" VALUES('traffic.base','"0"','{"passed":0,"steps":[["b2-1-r19>b2-1-p1",-1.5707963267948966,false,null],["b2-1-p1>b2-1-r19",1.5707963267948966,false,null],["b2-1-r19>b2-1-r20",3.141592653589793,false,null]],"pose":["L1",78.0,9.0,-1.5707963267948966],"knowledge":"exact"}');
INSERT INTO "records" VALUES('traffic.closure','"0"','{"edges":[],"nodes":["b2-1-r0","b2-1-r1","b2-1-r2","b2-1-r3","b2-1-r4","b2-1-r5","b2-1-r6","b2-1-r7","b2-1-r8","b2-1-r9","b2-1-r10","b2-1-r11","b2-1-r12","b2-1-r13","b2-1-r14","b2-1-r15","b2-1-r16","b2-1-r17","b2-1-r18","b2-1-r19","b2-1-r20","b2-1-r21","b2-1-r22","b2-1-r23","b2-1-r24","b2-1-r25","b2-1-r26","b2-1-r27","b2-1-r28","b2-1-r29","b2-1-r30","b2-1-r31","b2-1-s1","b2-1-s2","b2-1-sbuffer","b2-1-w0","b2-1-w1","b2-1-p0","b2-1-p1","b2-1-p2","b2-to_b3-0","b2-from_b3-0"]}');
INSERT INTO "records" VALUES('traffic.closure','"1"','{"edges":["b1-1-r19>b1-1-r20"],"nodes":[]}');
INSERT INTO "records" VALUES('trip','"0"','{"stem":"11a181288b5b0e","stops":[],"stays":[["13#_L5_03",["rest","","","",0]],["13#_L5_HOIST",["carry","hik-13","13#_L5_03","13#_L5_HOIST",0]],["hoist-13",["pick","hoist-13","13#_L5_HOIST","",0]],["13#_L2_HOIST",["drop","hoist-13","13#_L5_HOIST","13#_L2_HOIST",0]],["13#_L2_01",["carry","hik-13","13#_L2_HOIST","13#_L2_01",0]],["BRIDGE_13_14",["carry","hik-13","13#_L2_01","BRIDGE_13_14",0]],["15#_L2_HOIST",["carry","hik-14","BRIDGE_13_14","15#_L2_HOIST",0]],["hoist-15",["pick","hoist-15","15#_L2_HOIST","",0]],["15#_L4_HOIST",["drop","hoist-15","15#_L2_HOIST","15#_L4_HOIST",0]],["15#_L4_06",["carry","hik-15","15#_L4_HOIST","15#_L4_06",0]],[null,["remove","","15#_L4_06","",0]]],"aim":"deliver","started":true,"leg":1,"attempt":1,"flight":{"picked":true,"read":true,"doubt":null}}');
INSERT INTO "records" VALUES('trip','"1"','{"stem":"1f1fa19f450443","stops":[],"stays":[["B1_L1_01",["rest","","","",0]],["1-1-3",["pick","agv-1","B1_L1_01","",0]],["B1_L1_HOIST1",["drop","agv-1","B1_L1_01","B1_L1_HOIST1",0]],["hoist",["pick","hoist","B1_L1_HOIST1","",0]],["B1_L2_HOIST1",["drop","hoist","B1_L1_HOIST1","B1_L2_HOIST1",0]],["1-2-1",["pick","agv-1","B1_L2_HOIST1","",0]],["B1_L2_02",["drop","agv-1","B1_L2_HOIST1","B1_L2_02",0]],[null,["remove","","B1_L2_02","",0]]],"aim":"deliver","started":false,"leg":1,"attempt":7,"flight":{"picked":false,"read":false,"doubt":"1-1-3: broke off the pick, and cannot tell where the pallet is: it has lost its order"}}');
INSERT INTO "records" VALUES('vda5050.vehicle','"0"','{"first_id":3,"last_id":371298,"order":{"message":{"orderId":"344230","orderUpdateId":5,"nodes":[{"nodeId":"b2-1-r18","sequenceId":12,"released":true,"actions":[],"nodePosition":{"x":81.0,"y":12.0,"mapId":"L1","theta":3.141592653589793}},{"nodeId":"b2-1-sbuffer","sequenceId":14,"released":true,"actions":[{"actionType":"drop","actionId":"371298","blockingType":"HARD","actionParameters":[{"key":"stationType","value":"floor"},{"key":"loadType","value":"pallet"},{"key":"stationName","value":"B2_L1_BUFFER"},{"key":"loadId","value":"P8"}]}],"nodePosition":{"x":81.0,"y":15.0,"mapId":"L1","theta":1.5707963267948966}}],"edges":[{"edgeId":"b2-1-r18>b2-1-sbuffer","sequenceId":13,"released":true,"actions":[],"startNodeId":"b2-1-r18","endNodeId":"b2-1-sbuffer","orientation":0.0}],"headerId":26,"timestamp":"1970-01-01T00:06:11.33Z","version":"2.1.0","manufacturer":"haulway","serialNumber":"2-1-1"},"follows":["344230",4],"route":["b2-1-r18","b2-1-sbuffer"],"step":43,"heading":1.5707963267948966,"passed":12,"confirmed":true,"handles":true,"action_ids":["371298"]},"withdrawing":"had its errand taken back","attempts":[{"command_id":"13aa9f5d190284.3p3","handling":"pick","station":"B2_L1_FROM_B3","order_id":"334216","action_id":"334217","sequence":0,"step":37,"follows":["290025",7],"shown":true,"began":true,"outcome":"handled","why":""},{"command_id":"13aa9f5d190284.3d3","handling":"drop","station":"B2_L1_BUFFER","order_id":"344230","action_id":"371298","sequence":14,"step":45,"follows":["344230",4],"shown":true,"began":false,"outcome":null,"why":""}],"anchor":["L1",81.0,12.0,null],"edge":null,"loaded":true}');
INSERT INTO "records" VALUES('vda5050.vehicle','"1"','{"first_id":3,"last_id":652920,"order":{"message":{"orderId":"652920","orderUpdateId":0,"nodes":[{"nodeId":"b2-1-r11","sequenceId":0,"released":true,"actions":[],"nodePosition":{"x":84.0,"y":0.0,"mapId":"L1","allowedDeviationXY":2.923}},{"nodeId":"b2-1-r12","sequenceId":2,"released":true,"actions":[],"nodePosition":{"x":87.0,"y":0.0,"mapId":"L1"}},{"nodeId":"b2-1-r13","sequenceId":4,"released":true,"actions":[],"nodePosition":{"x":87.0,"y":3.0,"mapId":"L1","theta":1.5707963267948966}},{"nodeId":"b2-1-r14","sequenceId":6,"released":false,"actions":[],"nodePosition":{"x":87.0,"y":6.0,"mapId":"L1"}},{"nodeId":"b2-1-r15","sequenceId":8,"released":false,"actions":[],"nodePosition":{"x":87.0,"y":9.0,"mapId":"L1"}}],"edges":[{"edgeId":"b2-1-r11>b2-1-r12","sequenceId":1,"released":true,"actions":[],"startNodeId":"b2-1-r11","endNodeId":"b2-1-r12","orientation":0.0},{"edgeId":"b2-1-r12>b2-1-r13","sequenceId":3,"released":true,"actions":[],"startNodeId":"b2-1-r12","endNodeId":"b2-1-r13","orientation":0.0},{"edgeId":"b2-1-r13>b2-1-r14","sequenceId":5,"released":false,"actions":[],"startNodeId":"b2-1-r13","endNodeId":"b2-1-r14","orientation":0.0},{"edgeId":"b2-1-r14>b2-1-r15","sequenceId":7,"released":false,"actions":[],"startNodeId":"b2-1-r14","endNodeId":"b2-1-r15","orientation":0.0}]},"follows":["616822",1],"route":["b2-1-r11","b2-1-r12","b2-1-r13"],"step":63,"heading":1.5707963267948966,"passed":0,"confirmed":false,"handles":false,"action_ids":[]},"withdrawing":"","attempts":[{"command_id":"db6367d9ceaf0e.1p4","handling":"pick","station":"B1_L1_HOIST1","order_id":"276162","action_id":"276163","sequence":0,"step":21,"follows":["251333",3],"shown":true,"began":true,"outcome":"handled","why":""},{"command_id":"db6367d9ceaf0e.1d9","handling":"drop","station":"B2_L1_02","order_id":"375534","action_id":"539905","sequence":12,"step":52,"follows":["375534",3],"shown":true,"began":false,"outcome":"refused","why":"broke off the drop: it had its errand taken back (it was cancelled)"}],"anchor":["L1",86.82281229438736,0.0,0.0],"edge":"b2-1-r11>b2-1-r12","loaded":true}');
INSERT INTO "records" VALUES('vendor.halt','"0"','{"spared":[]}');
INSERT INTO "records" VALUES('vendor.transport','"0"','{"fleet":"hik-15","id":"33a35dab6998b2.1p1","drop_id":"33a35dab6998b2.1d1","pallet":"P0004","source":"15#_L5_03","destination":"15#_L5_HOIST","out":true,"sent_unix_s":0.5238402481017816,"accepted":true,"picked":true,"fate":"unfinished","why":"","robot":"hik-15-20","attempt":0}');
INSERT INTO "records" VALUES('webhook','""','{"read_to":7,"pending":[5]}');
CREATE TABLE tasks (
	number INTEGER NOT NULL, 
	shelf INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	pallet TEXT NOT NULL, 
	status TEXT NOT NULL, 
	finished_unix_s DOUBLE, 
	lead_time_s DOUBLE, 
	data TEXT NOT NULL, 
	PRIMARY KEY (number)
);
INSERT INTO "tasks" VALUES(1,0,'T0','P1','running',NULL,NULL,'{"id":"T0","pallet":"P1","from":"B1_L2_01","to":"B3_L1_02","priority":0,"type":null,"category":null,"material":null,"request":{"id":"T1","pallet":"P1","from":"B1_L2_01","to":"B3_L1_02","priority":0,"type":null,"category":null,"material":null},"status":"running","legs":[{"order":1,"carrier":"hoist","kind":"lift","from":"B1_L2_HOIST1","to":"B1_L1_HOIST1","status":"done","vehicle":null,"started_unix_s":23.464768879388167,"picked_unix_s":33.51645392919496,"finished_unix_s":52.59060428018886},{"order":2,"carrier":"agv-1","kind":"agv","from":"B1_L1_HOIST1","to":"B2_L1_BUFFER","status":"running","vehicle":"1-1-3","started_unix_s":52.59060428018886,"picked_unix_s":62.680213848203515,"finished_unix_s":null},{"order":3,"carrier":"agv-2","kind":"agv","from":"B2_L1_BUFFER","to":"B2_L1_TO_B3","status":"pending","vehicle":"2-1-2","started_unix_s":null,"picked_unix_s":null,"finished_unix_s":null},{"order":4,"carrier":"belt-2-3","kind":"conveyor","from":"B2_L1_TO_B3","to":"B3_L1_FROM_B2","status":"pending","vehicle":null,"started_unix_s":null,"picked_unix_s":null,"finished_unix_s":null},{"order":5,"carrier":"agv-3","kind":"agv","from":"B3_L1_FROM_B2","to":"B3_L1_02","status":"pending","vehicle":"3-1-1","started_unix_s":null,"picked_unix_s":null,"finished_unix_s":null}],"location":"1-1-3","note":"cancelled by a person","created_unix_s":0.0,"placed_unix_s":23.464768879388167,"finished_unix_s":null}');
CREATE UNIQUE INDEX tasks_by_id ON tasks (id);
CREATE INDEX tasks_by_status ON tasks (status, number);
CREATE INDEX tasks_by_pallet ON tasks (pallet, number);
CREATE INDEX tasks_by_id_prefix ON tasks (shelf, status, id, number);
CREATE INDEX tasks_by_pallet_prefix ON tasks (shelf, status, pallet, number);
CREATE INDEX tasks_by_finish ON tasks (finished_unix_s, lead_time_s);
COMMIT;
