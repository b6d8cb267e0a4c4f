BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE changes (
	id INTEGER NOT NULL, 
	repository TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	head TEXT, 
	base_branch TEXT, 
	open BOOLEAN NOT NULL, 
	dirty BOOLEAN NOT NULL, 
	pushed_meanwhile BOOLEAN NOT NULL, 
	turns INTEGER NOT NULL, 
	layout TEXT NOT NULL, 
	CONSTRAINT pk_changes PRIMARY KEY (id), 
	CONSTRAINT uq_changes_repository_kind_name UNIQUE (repository, kind, name)
);
INSERT INTO "changes" VALUES(1,'@FOLDER@/checkout/.git','branch','main','9d9f234db1509dab237bdc3ccbb5beda78a89fe7','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(2,'@FOLDER@/checkout/.git','pull_request','topic','e62a91dee7a376380118e4e2bd340b781ea6e00a','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(3,'org/project','branch','main','1905c8416e620da50386ba81330af62283562420','main',1,0,0,3,'{}');
INSERT INTO "changes" VALUES(4,'org/project','pull_request','1','bf3501a9ab02c0d5fa2dfd533047acbcdd92054f','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(5,'org/project','pull_request','2','61d2e2244403d684e65275369226d0e7dc838306','main',0,0,0,0,'{}');
INSERT INTO "changes" VALUES(6,'org/project','pull_request','3','727d6198a4ca01755c963a8dfbb5ec11f12c4042','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(7,'org/project','pull_request','4','7704130513233dde2e2996a6132c1f306891dd78','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(8,'org/project','pull_request','5','22ff51b8f4ea663c7e87a2b4456eb020d00e365d','main',1,0,0,0,'{}');
INSERT INTO "changes" VALUES(9,'org/project','pull_request','6',NULL,NULL,1,0,0,0,'{}');
CREATE TABLE cursors (
	repository TEXT NOT NULL, 
	first_start DATETIME NOT NULL, 
	polled_at DATETIME NOT NULL, 
	tips TEXT NOT NULL, 
	CONSTRAINT pk_cursors PRIMARY KEY (repository)
);
INSERT INTO "cursors" VALUES('org/project','@DAY+0@ 05:23:56.515699','@DAY+0@ 05:24:56.835101','{"main":{"main":"1905c8416e620da50386ba81330af62283562420"}}');
CREATE TABLE durations (
	repository TEXT NOT NULL, 
	platform TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	CONSTRAINT pk_durations PRIMARY KEY (repository, platform, entry)
);
INSERT INTO "durations" VALUES('@FOLDER@/checkout/.git','cpu','CPU-Build',0.144);
INSERT INTO "durations" VALUES('@FOLDER@/checkout/.git','h100','test_core.py -k "not slow"',0.011);
INSERT INTO "durations" VALUES('@FOLDER@/checkout/.git','h100','test_llama.py',0.082);
INSERT INTO "durations" VALUES('org/project','cpu','CPU-Build',0.037);
INSERT INTO "durations" VALUES('org/project','h100','test_core.py -k "not slow"',0.005);
INSERT INTO "durations" VALUES('org/project','h100','test_llama.py',0.09);
INSERT INTO "durations" VALUES('org/project','h100','test_parallel.py',0.002);
CREATE TABLE excluded_nodes (
	node TEXT NOT NULL, 
	who TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_excluded_nodes PRIMARY KEY (node)
);
INSERT INTO "excluded_nodes" VALUES('node-7','on-call','ECC errors','@DAY+0@ 05:25:10.940550');
CREATE TABLE flakes (
	repository TEXT NOT NULL, 
	test TEXT NOT NULL, 
	sm INTEGER NOT NULL, 
	count INTEGER NOT NULL, 
	last_at DATETIME NOT NULL, 
	last_pipeline_id INTEGER NOT NULL, 
	CONSTRAINT pk_flakes PRIMARY KEY (repository, test, sm), 
	CONSTRAINT fk_flakes_last_pipeline_id FOREIGN KEY(last_pipeline_id) REFERENCES pipelines (id)
);
INSERT INTO "flakes" VALUES('org/project','test_core.py::test_flaky',90,1,'@DAY+0@ 05:24:33.537646',5);
CREATE TABLE forge_writes (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_forge_writes PRIMARY KEY (id)
);
INSERT INTO "forge_writes" VALUES(1,'@DAY+0@ 05:23:59.056820');
INSERT INTO "forge_writes" VALUES(2,'@DAY+0@ 05:24:08.673326');
INSERT INTO "forge_writes" VALUES(3,'@DAY+0@ 05:24:14.161309');
INSERT INTO "forge_writes" VALUES(4,'@DAY+0@ 05:24:14.257988');
INSERT INTO "forge_writes" VALUES(5,'@DAY+0@ 05:24:24.105614');
INSERT INTO "forge_writes" VALUES(6,'@DAY+0@ 05:24:24.222497');
INSERT INTO "forge_writes" VALUES(7,'@DAY+0@ 05:24:24.312936');
INSERT INTO "forge_writes" VALUES(8,'@DAY+0@ 05:24:26.070864');
INSERT INTO "forge_writes" VALUES(9,'@DAY+0@ 05:24:26.144070');
INSERT INTO "forge_writes" VALUES(10,'@DAY+0@ 05:24:33.776616');
INSERT INTO "forge_writes" VALUES(11,'@DAY+0@ 05:24:33.840033');
INSERT INTO "forge_writes" VALUES(12,'@DAY+0@ 05:24:33.879643');
INSERT INTO "forge_writes" VALUES(13,'@DAY+0@ 05:24:34.968978');
INSERT INTO "forge_writes" VALUES(14,'@DAY+0@ 05:24:35.040001');
INSERT INTO "forge_writes" VALUES(15,'@DAY+0@ 05:24:35.104485');
INSERT INTO "forge_writes" VALUES(16,'@DAY+0@ 05:24:36.040373');
INSERT INTO "forge_writes" VALUES(17,'@DAY+0@ 05:24:36.120076');
INSERT INTO "forge_writes" VALUES(18,'@DAY+0@ 05:24:36.220511');
INSERT INTO "forge_writes" VALUES(19,'@DAY+0@ 05:24:37.859499');
INSERT INTO "forge_writes" VALUES(20,'@DAY+0@ 05:24:48.886313');
INSERT INTO "forge_writes" VALUES(21,'@DAY+0@ 05:24:49.050161');
INSERT INTO "forge_writes" VALUES(22,'@DAY+0@ 05:24:57.985824');
INSERT INTO "forge_writes" VALUES(23,'@DAY+0@ 05:24:58.153644');
INSERT INTO "forge_writes" VALUES(24,'@DAY+0@ 05:25:14.112552');
INSERT INTO "forge_writes" VALUES(25,'@DAY+0@ 05:25:14.179871');
INSERT INTO "forge_writes" VALUES(26,'@DAY+0@ 05:25:17.454370');
INSERT INTO "forge_writes" VALUES(27,'@DAY+0@ 05:25:17.684811');
INSERT INTO "forge_writes" VALUES(28,'@DAY+0@ 05:25:18.211871');
INSERT INTO "forge_writes" VALUES(29,'@DAY+0@ 05:25:18.349503');
CREATE TABLE inbox (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	change_id INTEGER NOT NULL, 
	event TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DATETIME NOT NULL, 
	handled_at DATETIME, 
	CONSTRAINT pk_inbox PRIMARY KEY (id), 
	CONSTRAINT fk_inbox_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT uq_inbox_key UNIQUE ("key")
);
INSERT INTO "inbox" VALUES(1,'terminal:2b5f5f7e033c460d812019065ddc4d12',1,'{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"main","comment_id":"2b5f5f7e033c460d812019065ddc4d12","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:23:24.493906+00:00","url":null,"arguments":["run"]}','@DAY+0@ 05:23:24.493906',0,'@DAY+0@ 05:23:24.493906','@DAY+0@ 05:23:25.384166');
INSERT INTO "inbox" VALUES(2,'terminal:be4c5a3cadad410a9a03fa494b7eb1f4',2,'{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"topic","comment_id":"be4c5a3cadad410a9a03fa494b7eb1f4","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:23:34.278889+00:00","url":null,"arguments":["run"]}','@DAY+0@ 05:23:34.278889',0,'@DAY+0@ 05:23:34.278889','@DAY+0@ 05:23:34.926230');
INSERT INTO "inbox" VALUES(3,'delivery:4b68ec33-dc2f-4095-aef1-248df3ffc951',3,'{"kind":"branch_pushed","repository":"org/project","branch":"main"}','@DAY+0@ 05:23:56.871018',0,'@DAY+0@ 05:23:56.871018','@DAY+0@ 05:23:58.276356');
INSERT INTO "inbox" VALUES(4,'delivery:50af97fe-6054-493c-896e-4cbb24f86bc1',4,'{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"5403886672b91cfa3166d06cc332163cac268c17","updated_at":"@DAY+0@ 05:24:13+00:00"}','@DAY+0@ 05:24:13.194357',0,'@DAY+0@ 05:24:13.194357','@DAY+0@ 05:24:13.383820');
INSERT INTO "inbox" VALUES(5,'comment:org/project:1005',4,'{"kind":"commented","repository":"org/project","number":"1","comment_id":"1005","author":"maintainer","body":"/bot run","created_at":"@DAY+0@ 05:24:13+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1005","arguments":null}','@DAY+0@ 05:24:13.254687',0,'@DAY+0@ 05:24:13.254687','@DAY+0@ 05:24:13.894549');
INSERT INTO "inbox" VALUES(6,'delivery:4c4ee929-2bd9-4c8e-8599-23eeab012708',4,'{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"7659f85deef0aeffc3eb06793c1aec5427f8334a","updated_at":"@DAY+0@ 05:24:24+00:00"}','@DAY+0@ 05:24:24.683578',0,'@DAY+0@ 05:24:24.683578','@DAY+0@ 05:24:24.926233');
INSERT INTO "inbox" VALUES(7,'comment:org/project:1010',4,'{"kind":"commented","repository":"org/project","number":"1","comment_id":"1010","author":"maintainer","body":"/bot run","created_at":"@DAY+0@ 05:24:24+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1010","arguments":null}','@DAY+0@ 05:24:24.727616',0,'@DAY+0@ 05:24:24.727616','@DAY+0@ 05:24:25.725624');
INSERT INTO "inbox" VALUES(8,'delivery:6ca369a5-11a7-4c92-b997-7d62573471f4',4,'{"kind":"pull_request_changed","repository":"org/project","number":"1","head":"bf3501a9ab02c0d5fa2dfd533047acbcdd92054f","updated_at":"@DAY+0@ 05:24:34+00:00"}','@DAY+0@ 05:24:34.090771',0,'@DAY+0@ 05:24:34.090771','@DAY+0@ 05:24:34.243016');
INSERT INTO "inbox" VALUES(9,'comment:org/project:1015',4,'{"kind":"commented","repository":"org/project","number":"1","comment_id":"1015","author":"maintainer","body":"/bot reuse-pipeline","created_at":"@DAY+0@ 05:24:34+00:00","url":"https://github.example.org/org/project/pull/1#issuecomment-1015","arguments":null}','@DAY+0@ 05:24:34.126684',0,'@DAY+0@ 05:24:34.126684','@DAY+0@ 05:24:34.803772');
INSERT INTO "inbox" VALUES(10,'delivery:23257c58-a6ff-447b-b557-1dbad53a12b6',5,'{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"61d2e2244403d684e65275369226d0e7dc838306","updated_at":"@DAY+0@ 05:24:35+00:00"}','@DAY+0@ 05:24:35.360827',0,'@DAY+0@ 05:24:35.360827','@DAY+0@ 05:24:35.460143');
INSERT INTO "inbox" VALUES(11,'comment:org/project:1020',5,'{"kind":"commented","repository":"org/project","number":"2","comment_id":"1020","author":"maintainer","body":"/bot skip --comment \"in a hurry\"","created_at":"@DAY+0@ 05:24:35+00:00","url":"https://github.example.org/org/project/pull/2#issuecomment-1020","arguments":null}','@DAY+0@ 05:24:35.393459',0,'@DAY+0@ 05:24:35.393459','@DAY+0@ 05:24:35.908290');
INSERT INTO "inbox" VALUES(12,'delivery:f83c7330-4dc1-4698-a620-93b00f4c72b5',5,'{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"61d2e2244403d684e65275369226d0e7dc838306","updated_at":"@DAY+0@ 05:24:36+00:00"}','@DAY+0@ 05:24:36.642940',0,'@DAY+0@ 05:24:36.642940','@DAY+0@ 05:24:37.073264');
INSERT INTO "inbox" VALUES(13,'delivery:3dfbde07-e584-4219-a2c4-ccc5cf7fae38',3,'{"kind":"branch_pushed","repository":"org/project","branch":"main"}','@DAY+0@ 05:24:36.709313',0,'@DAY+0@ 05:24:36.709313','@DAY+0@ 05:24:37.576063');
INSERT INTO "inbox" VALUES(14,'debt:2',3,'{"kind":"branch_pushed","repository":"org/project","branch":"main"}','@DAY+0@ 05:24:36.954358',0,'@DAY+0@ 05:24:36.954358','@DAY+0@ 05:24:37.803228');
INSERT INTO "inbox" VALUES(15,'after:8',3,'{"kind":"branch_pushed","repository":"org/project","branch":"main"}','@DAY+0@ 05:24:47.947582',0,'@DAY+0@ 05:24:47.947582','@DAY+0@ 05:24:48.468446');
INSERT INTO "inbox" VALUES(16,'merged:org/project:2',5,'{"kind":"pull_request_changed","repository":"org/project","number":"2","head":"61d2e2244403d684e65275369226d0e7dc838306","updated_at":"@DAY+0@ 05:24:36+00:00"}','@DAY+0@ 05:24:57.008802',0,'@DAY+0@ 05:24:57.008802','@DAY+0@ 05:24:57.289286');
INSERT INTO "inbox" VALUES(17,'delivery:cd1bae4d-dd33-4af3-ac6a-45a10446b436',6,'{"kind":"pull_request_changed","repository":"org/project","number":"3","head":"727d6198a4ca01755c963a8dfbb5ec11f12c4042","updated_at":"@DAY+0@ 05:25:12+00:00"}','@DAY+0@ 05:25:12.818497',0,'@DAY+0@ 05:25:12.818497','@DAY+0@ 05:25:13.095442');
INSERT INTO "inbox" VALUES(18,'comment:org/project:1030',6,'{"kind":"commented","repository":"org/project","number":"3","comment_id":"1030","author":"maintainer","body":"/bot run --add-multi-gpu-test","created_at":"@DAY+0@ 05:25:12+00:00","url":"https://github.example.org/org/project/pull/3#issuecomment-1030","arguments":null}','@DAY+0@ 05:25:12.932288',0,'@DAY+0@ 05:25:12.932288','@DAY+0@ 05:25:13.937760');
INSERT INTO "inbox" VALUES(19,'delivery:b8617b12-2d0c-4393-8f9a-f045ee308676',7,'{"kind":"pull_request_changed","repository":"org/project","number":"4","head":"7704130513233dde2e2996a6132c1f306891dd78","updated_at":"@DAY+0@ 05:25:16+00:00"}','@DAY+0@ 05:25:16.269248',0,'@DAY+0@ 05:25:16.269248','@DAY+0@ 05:25:16.509053');
INSERT INTO "inbox" VALUES(20,'comment:org/project:1034',7,'{"kind":"commented","repository":"org/project","number":"4","comment_id":"1034","author":"maintainer","body":"/bot run --skip-test","created_at":"@DAY+0@ 05:25:16+00:00","url":"https://github.example.org/org/project/pull/4#issuecomment-1034","arguments":null}','@DAY+0@ 05:25:16.371255',0,'@DAY+0@ 05:25:16.371255','@DAY+0@ 05:25:17.228892');
INSERT INTO "inbox" VALUES(21,'delivery:869e863e-414a-4d6d-a10f-2cb68142adec',8,'{"kind":"pull_request_changed","repository":"org/project","number":"5","head":"22ff51b8f4ea663c7e87a2b4456eb020d00e365d","updated_at":"@DAY+0@ 05:25:17+00:00"}','@DAY+0@ 05:25:17.930948',0,'@DAY+0@ 05:25:17.930948','@DAY+0@ 05:25:18.108919');
INSERT INTO "inbox" VALUES(22,'comment:org/project:1038',8,'{"kind":"commented","repository":"org/project","number":"5","comment_id":"1038","author":"maintainer","body":"/bot help","created_at":"@DAY+0@ 05:25:17+00:00","url":"https://github.example.org/org/project/pull/5#issuecomment-1038","arguments":null}','@DAY+0@ 05:25:18.007952',0,'@DAY+0@ 05:25:18.007952','@DAY+0@ 05:25:18.164627');
INSERT INTO "inbox" VALUES(23,'delivery:f9524562-94dc-421c-ae0b-f3b386e643c2',9,'{"kind":"pull_request_changed","repository":"org/project","number":"6","head":"51984ff2dae7018c569e495dd5dc41da54a8d6f7","updated_at":"@DAY+0@ 05:25:18+00:00"}','@DAY+0@ 05:25:18.661386',1,'@DAY+0@ 05:25:19.761025',NULL);
INSERT INTO "inbox" VALUES(24,'comment:org/project:1041',9,'{"kind":"commented","repository":"org/project","number":"6","comment_id":"1041","author":"maintainer","body":"/bot skip --comment \"only a comment\"","created_at":"@DAY+0@ 05:25:18+00:00","url":"https://github.example.org/org/project/pull/6#issuecomment-1041","arguments":null}','@DAY+0@ 05:25:18.718437',0,'@DAY+0@ 05:25:18.718437',NULL);
INSERT INTO "inbox" VALUES(25,'terminal:06fe9d7aa365435885f3bf705394a05b',2,'{"kind":"commented","repository":"@FOLDER@/checkout/.git","number":"topic","comment_id":"06fe9d7aa365435885f3bf705394a05b","author":"the terminal''s user","body":"","created_at":"@DAY+0@ 05:25:29.667848+00:00","url":null,"arguments":["status","--json"]}','@DAY+0@ 05:25:29.667848',0,'@DAY+0@ 05:25:29.667848','@DAY+0@ 05:25:30.167445');
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	change_id INTEGER NOT NULL, 
	pipeline_id INTEGER NOT NULL, 
	purpose TEXT NOT NULL, 
	shard TEXT NOT NULL, 
	platform TEXT NOT NULL, 
	gpus INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	high_priority BOOLEAN NOT NULL, 
	spec TEXT NOT NULL, 
	fingerprints TEXT NOT NULL, 
	state TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	submitted_at DATETIME, 
	stop_requested_at DATETIME, 
	ended_at DATETIME, 
	error TEXT, 
	infrastructure BOOLEAN NOT NULL, 
	seconds DOUBLE NOT NULL, 
	node TEXT, 
	machine TEXT, 
	artifacts TEXT NOT NULL, 
	debug_command TEXT, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT fk_jobs_pipeline_id FOREIGN KEY(pipeline_id) REFERENCES pipelines (id)
);
INSERT INTO "jobs" VALUES('f212f549389e4a4db6d2',1,1,'verdict','CPU-Build','cpu',0,'9d9f234db1509dab237bdc3ccbb5beda78a89fe7',0,0,'{"version":1,"id":"f212f549389e4a4db6d2","stage":"CPU-Build","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"9d9f234db1509dab237bdc3ccbb5beda78a89fe7","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:23:25.460037','@DAY+0@ 05:23:25.803900',NULL,'@DAY+0@ 05:23:26.922466',NULL,0,0.449,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('3fe71dae58ca4498b11b',1,1,'verdict','H100-PyTorch-1','h100',1,'9d9f234db1509dab237bdc3ccbb5beda78a89fe7',1,0,'{"version":1,"id":"3fe71dae58ca4498b11b","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"9d9f234db1509dab237bdc3ccbb5beda78a89fe7","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["f212f549389e4a4db6d2"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_core.py -k \"not slow\"":"5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','ended',1,'@DAY+0@ 05:23:25.460752','@DAY+0@ 05:23:27.259816',NULL,'@DAY+0@ 05:23:30.203893',NULL,0,2.314,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('c03898b0444b48628aca',2,2,'verdict','CPU-Build','cpu',0,'e62a91dee7a376380118e4e2bd340b781ea6e00a',0,0,'{"version":1,"id":"c03898b0444b48628aca","stage":"CPU-Build","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"e62a91dee7a376380118e4e2bd340b781ea6e00a","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:23:35.022921','@DAY+0@ 05:23:35.375857',NULL,'@DAY+0@ 05:23:36.315883',NULL,0,0.342,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('e45af3b7d3dc490fb13f',2,2,'verdict','H100-PyTorch-1','h100',1,'e62a91dee7a376380118e4e2bd340b781ea6e00a',1,0,'{"version":1,"id":"e45af3b7d3dc490fb13f","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/checkout","clone_url":"@FOLDER@/checkout","commit":"e62a91dee7a376380118e4e2bd340b781ea6e00a","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["c03898b0444b48628aca"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_llama.py":"0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','ended',1,'@DAY+0@ 05:23:35.023450','@DAY+0@ 05:23:36.608863',NULL,'@DAY+0@ 05:23:44.991439',NULL,0,7.597,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('613788d4416d4ed4aae5',3,3,'verdict','CPU-Build','cpu',0,'e00a20eb80bef30f31a2c02b73c67f381626bda1',0,0,'{"version":1,"id":"613788d4416d4ed4aae5","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"e00a20eb80bef30f31a2c02b73c67f381626bda1","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:23:58.338207','@DAY+0@ 05:23:59.315226',NULL,'@DAY+0@ 05:24:00.330108',NULL,0,0.228,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('8003a3e1861448ada7db',3,3,'verdict','H100-PyTorch-1','h100',1,'e00a20eb80bef30f31a2c02b73c67f381626bda1',1,0,'{"version":1,"id":"8003a3e1861448ada7db","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"e00a20eb80bef30f31a2c02b73c67f381626bda1","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["613788d4416d4ed4aae5"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_core.py -k \"not slow\"":"5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','ended',1,'@DAY+0@ 05:23:58.347135','@DAY+0@ 05:24:00.661594',NULL,'@DAY+0@ 05:24:04.353886',NULL,0,2.816,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('d2d9570fc34b43f2b9cc',3,3,'verdict','DGX_H100-2_GPUs-PyTorch-1','h100',2,'e00a20eb80bef30f31a2c02b73c67f381626bda1',3,0,'{"version":1,"id":"d2d9570fc34b43f2b9cc","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"e00a20eb80bef30f31a2c02b73c67f381626bda1","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["613788d4416d4ed4aae5"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_parallel.py":"8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b"}','ended',1,'@DAY+0@ 05:23:58.347720','@DAY+0@ 05:24:04.920767',NULL,'@DAY+0@ 05:24:08.109043',NULL,0,2.554,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('5fbb76b09e4a44f8bbe4',3,3,'probe','H100-PyTorch-Probe','h100',1,'e00a20eb80bef30f31a2c02b73c67f381626bda1',5,0,'{"version":1,"id":"5fbb76b09e4a44f8bbe4","stage":"H100-PyTorch-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"e00a20eb80bef30f31a2c02b73c67f381626bda1","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["613788d4416d4ed4aae5"],"timeout_seconds":1800.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{}','ended',1,'@DAY+0@ 05:23:58.454438','@DAY+0@ 05:24:08.828645',NULL,'@DAY+0@ 05:24:12.834300',NULL,0,3.202,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('9019294e1f1f45afa814',3,3,'probe','H100-PyTorch-Post-Merge-Probe','h100',1,'e00a20eb80bef30f31a2c02b73c67f381626bda1',6,0,'{"version":1,"id":"9019294e1f1f45afa814","stage":"H100-PyTorch-Post-Merge-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"e00a20eb80bef30f31a2c02b73c67f381626bda1","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[{"pattern":"test_long.py","marker":"SKIP","reason":"too slow","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["613788d4416d4ed4aae5"],"timeout_seconds":86400.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{}','ended',1,'@DAY+0@ 05:23:58.454438','@DAY+0@ 05:24:08.911811',NULL,'@DAY+0@ 05:24:12.933720',NULL,0,3.019,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('9f6496de76804f399fe3',4,4,'verdict','CPU-Build','cpu',0,'5403886672b91cfa3166d06cc332163cac268c17',0,0,'{"version":1,"id":"9f6496de76804f399fe3","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"5403886672b91cfa3166d06cc332163cac268c17","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:24:13.938236','@DAY+0@ 05:24:14.205788',NULL,'@DAY+0@ 05:24:15.066551',NULL,0,0.188,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('a415ffa8728f45e8a45d',4,4,'verdict','H100-PyTorch-1','h100',1,'5403886672b91cfa3166d06cc332163cac268c17',1,0,'{"version":1,"id":"a415ffa8728f45e8a45d","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"5403886672b91cfa3166d06cc332163cac268c17","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["9f6496de76804f399fe3"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_llama.py":"0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','ended',1,'@DAY+0@ 05:24:13.963735','@DAY+0@ 05:24:15.292193',NULL,'@DAY+0@ 05:24:23.722234',NULL,0,7.736,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('56dc849d5531479ab03a',4,5,'verdict','CPU-Build','cpu',0,'7659f85deef0aeffc3eb06793c1aec5427f8334a',0,0,'{"version":1,"id":"56dc849d5531479ab03a","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7659f85deef0aeffc3eb06793c1aec5427f8334a","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:24:25.891056','@DAY+0@ 05:24:26.266198',NULL,'@DAY+0@ 05:24:27.066203',NULL,0,0.203,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('849cd08ae84847b29e34',4,5,'verdict','H100-PyTorch-1','h100',1,'7659f85deef0aeffc3eb06793c1aec5427f8334a',1,0,'{"version":1,"id":"849cd08ae84847b29e34","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7659f85deef0aeffc3eb06793c1aec5427f8334a","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false},{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["56dc849d5531479ab03a"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_llama.py":"d166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f","test_core.py -k \"not slow\"":"b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b"}','ended',1,'@DAY+0@ 05:24:25.891798','@DAY+0@ 05:24:27.476596',NULL,'@DAY+0@ 05:24:33.537646',NULL,0,5.366,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('97c2793cae504cb1ac7d',3,8,'verdict','CPU-Build','cpu',0,'1905c8416e620da50386ba81330af62283562420',0,0,'{"version":1,"id":"97c2793cae504cb1ac7d","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:24:37.578112','@DAY+0@ 05:24:37.973321',NULL,'@DAY+0@ 05:24:38.749231',NULL,0,0.206,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('0e81d1db0bd149a5966d',3,8,'verdict','H100-PyTorch-1','h100',1,'1905c8416e620da50386ba81330af62283562420',1,0,'{"version":1,"id":"0e81d1db0bd149a5966d","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":false},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["97c2793cae504cb1ac7d"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_core.py -k \"not slow\"":"68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b","test_llama.py":"273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','ended',1,'@DAY+0@ 05:24:37.578523','@DAY+0@ 05:24:39.075679',NULL,'@DAY+0@ 05:24:42.709134',NULL,0,2.723,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('43d70b7747b841bdbc04',3,8,'verdict','H100-PyTorch-Post-Merge-1','h100',1,'1905c8416e620da50386ba81330af62283562420',2,0,'{"version":1,"id":"43d70b7747b841bdbc04","stage":"H100-PyTorch-Post-Merge-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["97c2793cae504cb1ac7d"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_long.py":"e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76"}','ended',1,'@DAY+0@ 05:24:37.595751','@DAY+0@ 05:24:39.156019',NULL,'@DAY+0@ 05:24:47.648383',NULL,0,7.706,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('d2878ef07231421d98e5',3,8,'verdict','DGX_H100-2_GPUs-PyTorch-1','h100',2,'1905c8416e620da50386ba81330af62283562420',3,0,'{"version":1,"id":"d2878ef07231421d98e5","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"test_parallel.py":"2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b"}','ended',1,'@DAY+0@ 05:24:37.595998',NULL,'@DAY+0@ 05:24:47.813354','@DAY+0@ 05:24:47.813354',NULL,0,0.0,NULL,NULL,'[]',NULL);
INSERT INTO "jobs" VALUES('c40eea97238e47e4be97',3,8,'probe','H100-PyTorch-Probe','h100',1,'1905c8416e620da50386ba81330af62283562420',5,0,'{"version":1,"id":"c40eea97238e47e4be97","stage":"H100-PyTorch-Probe","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_core.py -k \"not slow\"","targets":["test_core.py"],"options":["-k","not slow"],"timeout_seconds":600.0,"isolated":false,"waivers":[{"pattern":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","model_patterns":[],"error":null}],"only":null,"repeat":1,"probe":true},{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":true}],"artifacts":[],"needs":["97c2793cae504cb1ac7d"],"timeout_seconds":1800.0,"retry_seconds":0.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{}','ended',1,'@DAY+0@ 05:24:37.632690','@DAY+0@ 05:24:48.153296',NULL,'@DAY+0@ 05:24:52.223648',NULL,0,3.057,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('0b6453a69e2448979ecd',3,9,'verdict','H100-PyTorch-Post-Merge-1','h100',1,'1905c8416e620da50386ba81330af62283562420',2,0,'{"version":1,"id":"0b6453a69e2448979ecd","stage":"H100-PyTorch-Post-Merge-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":"test -d lib","borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_long.py","targets":["test_long.py"],"options":[],"timeout_seconds":3600.0,"isolated":true,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["97c2793cae504cb1ac7d"],"timeout_seconds":86400.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_long.py":"e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76"}','ended',1,'@DAY+0@ 05:24:48.508263','@DAY+0@ 05:24:49.164265',NULL,'@DAY+0@ 05:24:57.688791',NULL,0,7.825,'node-1','{"node":"node-1","gpu":"NVIDIA H100 80GB HBM3","sm":90,"driver":"580.65.06","python":"3.11.7","packages":{"pytest":"9.2.0"}}','[]',NULL);
INSERT INTO "jobs" VALUES('074f82944ded4fdaaae8',3,9,'verdict','DGX_H100-2_GPUs-PyTorch-1','h100',2,'1905c8416e620da50386ba81330af62283562420',3,0,'{"version":1,"id":"074f82944ded4fdaaae8","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"1905c8416e620da50386ba81330af62283562420","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"test_parallel.py":"2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b"}','ended',1,'@DAY+0@ 05:24:48.508620',NULL,'@DAY+0@ 05:24:57.842439','@DAY+0@ 05:24:57.842439',NULL,0,0.0,NULL,NULL,'[]',NULL);
INSERT INTO "jobs" VALUES('ea214414b4fd493fb95e',6,10,'verdict','CPU-Build','cpu',0,'727d6198a4ca01755c963a8dfbb5ec11f12c4042',0,0,'{"version":1,"id":"ea214414b4fd493fb95e","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"727d6198a4ca01755c963a8dfbb5ec11f12c4042","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f"}','ended',1,'@DAY+0@ 05:25:13.971418','@DAY+0@ 05:25:14.347743',NULL,'@DAY+0@ 05:25:15.590177',NULL,0,0.297,'node-1','{"node":"node-1","gpu":null,"sm":null,"driver":null,"python":"3.11.7","packages":{}}','["dist/core.whl"]',NULL);
INSERT INTO "jobs" VALUES('088f3f0bccba4cb6913d',6,10,'verdict','H100-PyTorch-1','h100',1,'727d6198a4ca01755c963a8dfbb5ec11f12c4042',1,0,'{"version":1,"id":"088f3f0bccba4cb6913d","stage":"H100-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"727d6198a4ca01755c963a8dfbb5ec11f12c4042","platform":"h100","sm":90,"gpus":1,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_llama.py","targets":["test_llama.py"],"options":[],"timeout_seconds":3600.0,"isolated":false,"waivers":[{"pattern":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","model_patterns":["*llama*"],"error":"max error"}],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":["ea214414b4fd493fb95e"],"timeout_seconds":1800.0,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0.0,"workspace_gb":0.0}','{"test_llama.py":"a1eb88e15bf8ba3b9f5e0a821e7f4f9b.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f"}','submitted',1,'@DAY+0@ 05:25:13.985286','@DAY+0@ 05:25:15.913919',NULL,NULL,NULL,0,0.0,NULL,NULL,'[]',NULL);
INSERT INTO "jobs" VALUES('603dad2fabb5480a9346',6,10,'verdict','DGX_H100-2_GPUs-PyTorch-1','h100',2,'727d6198a4ca01755c963a8dfbb5ec11f12c4042',2,0,'{"version":1,"id":"603dad2fabb5480a9346","stage":"DGX_H100-2_GPUs-PyTorch-1","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"727d6198a4ca01755c963a8dfbb5ec11f12c4042","platform":"h100","sm":90,"gpus":2,"nodes":1,"label":"gpu-h100","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":null,"entries":[{"text":"test_parallel.py","targets":["test_parallel.py"],"options":[],"timeout_seconds":3600,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":[],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"test_parallel.py":"3f05da713b18531d6b9b7b22242e34c3..52ce5d338fa3be32e089a783a9c6a49b"}','blocked',1,'@DAY+0@ 05:25:13.985550',NULL,NULL,NULL,NULL,0,0.0,NULL,NULL,'[]',NULL);
INSERT INTO "jobs" VALUES('d0a1e367c9524c8383c2',7,11,'verdict','CPU-Build','cpu',0,'7704130513233dde2e2996a6132c1f306891dd78',0,0,'{"version":1,"id":"d0a1e367c9524c8383c2","stage":"CPU-Build","local_repository":"@FOLDER@/home/mirrors/org/project.git","clone_url":"file://@FOLDER@/github/org/project.git","commit":"7704130513233dde2e2996a6132c1f306891dd78","platform":"cpu","sm":null,"gpus":0,"nodes":1,"label":"cpu","image":null,"tests_root":"tests","python":null,"setup":null,"borrow":[],"borrowed_digest":"","run":"mkdir dist; cp lib/core.py dist/core.whl","entries":[{"text":"CPU-Build","targets":[],"options":[],"timeout_seconds":86400,"isolated":false,"waivers":[],"only":null,"repeat":1,"probe":false}],"artifacts":["dist/*.whl"],"needs":[],"timeout_seconds":86400,"retry_seconds":1800.0,"unexcused":[],"avoid_nodes":[],"excluded_nodes":[],"detailed_log":false,"debug_seconds":0,"workspace_gb":0}','{"CPU-Build":"828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f"}','ready',1,'@DAY+0@ 05:25:17.266232',NULL,NULL,NULL,NULL,0,0.0,NULL,NULL,'[]',NULL);
CREATE TABLE known_failures (
	change_id INTEGER NOT NULL, 
	platform TEXT NOT NULL, 
	test TEXT NOT NULL, 
	signature TEXT NOT NULL, 
	CONSTRAINT pk_known_failures PRIMARY KEY (change_id, platform, test), 
	CONSTRAINT fk_known_failures_change_id FOREIGN KEY(change_id) REFERENCES changes (id)
);
INSERT INTO "known_failures" VALUES(3,'h100','test_long.py::test_size','AssertionError: assert N == N');
CREATE TABLE latest_results (
	change_id INTEGER NOT NULL, 
	platform TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	result_id INTEGER NOT NULL, 
	CONSTRAINT pk_latest_results PRIMARY KEY (change_id, platform, entry), 
	CONSTRAINT fk_latest_results_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT fk_latest_results_result_id FOREIGN KEY(result_id) REFERENCES results (id)
);
INSERT INTO "latest_results" VALUES(1,'cpu','CPU-Build',1);
INSERT INTO "latest_results" VALUES(1,'h100','test_core.py -k "not slow"',2);
INSERT INTO "latest_results" VALUES(1,'h100','test_llama.py',3);
INSERT INTO "latest_results" VALUES(2,'cpu','CPU-Build',4);
INSERT INTO "latest_results" VALUES(2,'h100','test_llama.py',5);
INSERT INTO "latest_results" VALUES(3,'cpu','CPU-Build',15);
INSERT INTO "latest_results" VALUES(3,'h100','test_core.py -k "not slow"',16);
INSERT INTO "latest_results" VALUES(3,'h100','test_llama.py',17);
INSERT INTO "latest_results" VALUES(3,'h100','test_parallel.py',9);
INSERT INTO "latest_results" VALUES(4,'cpu','CPU-Build',12);
INSERT INTO "latest_results" VALUES(4,'h100','test_llama.py',13);
INSERT INTO "latest_results" VALUES(4,'h100','test_core.py -k "not slow"',14);
INSERT INTO "latest_results" VALUES(3,'h100','test_long.py',19);
INSERT INTO "latest_results" VALUES(6,'cpu','CPU-Build',20);
CREATE TABLE leases (
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_leases PRIMARY KEY (name)
);
INSERT INTO "leases" VALUES('retention in terminals','4b04eb30ede94d4a9f081e707ebb4b3f','@DAY+0@ 06:23:24.168027');
INSERT INTO "leases" VALUES('retention','8da63ff1cc5f4a0d9659e0d21d54ceb1','@DAY+0@ 06:23:56.599304');
CREATE TABLE needs (
	id INTEGER NOT NULL, 
	shard_id INTEGER NOT NULL, 
	entry TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	action TEXT NOT NULL, 
	why TEXT, 
	job_id TEXT, 
	result_id INTEGER, 
	audited_id INTEGER, 
	rechecked BOOLEAN NOT NULL, 
	base_fingerprint TEXT, 
	base_job_id TEXT, 
	causes TEXT, 
	CONSTRAINT pk_needs PRIMARY KEY (id), 
	CONSTRAINT fk_needs_audited_id FOREIGN KEY(audited_id) REFERENCES results (id), 
	CONSTRAINT fk_needs_base_job_id FOREIGN KEY(base_job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_needs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_needs_result_id FOREIGN KEY(result_id) REFERENCES results (id), 
	CONSTRAINT fk_needs_shard_id FOREIGN KEY(shard_id) REFERENCES shards (id)
);
INSERT INTO "needs" VALUES(1,1,'CPU-Build','3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f','run','["new",""]','f212f549389e4a4db6d2',1,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(2,2,'test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','run','["new",""]','3fe71dae58ca4498b11b',2,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(3,2,'test_llama.py','ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["new",""]','3fe71dae58ca4498b11b',3,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(4,3,'CPU-Build','5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/llama.py"]','c03898b0444b48628aca',4,NULL,0,'3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f',NULL,NULL);
INSERT INTO "needs" VALUES(5,4,'test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','reused',NULL,NULL,2,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(6,4,'test_llama.py','0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["file","lib/llama.py"]','e45af3b7d3dc490fb13f',5,NULL,0,'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f',NULL,'{"test_llama.py::test_works":"this_change"}');
INSERT INTO "needs" VALUES(7,5,'CPU-Build','3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f','run','["new",""]','613788d4416d4ed4aae5',6,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(8,6,'test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','run','["new",""]','8003a3e1861448ada7db',7,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(9,6,'test_llama.py','ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["new",""]','8003a3e1861448ada7db',8,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(10,7,'test_long.py','c5c517de59a4d66a8ca0dd9b5ff04ff6.82786313df60b78e67bf43c71601ea42.6e00441e8790fd3da6972e10a75e2e76','waived',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(11,8,'test_parallel.py','8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b','run','["new",""]','d2d9570fc34b43f2b9cc',9,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(12,9,'CPU-Build','5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/llama.py"]','9f6496de76804f399fe3',10,NULL,0,'3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f',NULL,NULL);
INSERT INTO "needs" VALUES(13,10,'test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','reused',NULL,NULL,7,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(14,10,'test_llama.py','0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["file","lib/llama.py"]','a415ffa8728f45e8a45d',11,NULL,0,'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f',NULL,'{"test_llama.py::test_works":"this_change"}');
INSERT INTO "needs" VALUES(15,11,'CPU-Build','a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/core.py"]','56dc849d5531479ab03a',12,NULL,0,'3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f',NULL,NULL);
INSERT INTO "needs" VALUES(16,12,'test_llama.py','d166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["failed","4"]','849cd08ae84847b29e34',13,NULL,0,'ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f',NULL,NULL);
INSERT INTO "needs" VALUES(17,12,'test_core.py -k "not slow"','b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','run','["file","lib/core.py"]','849cd08ae84847b29e34',14,NULL,0,'5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b',NULL,NULL);
INSERT INTO "needs" VALUES(18,13,'CPU-Build','a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f','reused',NULL,NULL,12,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(19,14,'test_core.py -k "not slow"','b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','reused',NULL,NULL,14,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(20,14,'test_llama.py','d166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','reused',NULL,NULL,13,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(21,15,'CPU-Build','6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/core.py"]','97c2793cae504cb1ac7d',15,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(22,16,'test_core.py -k "not slow"','68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','run','["file","lib/core.py"]','0e81d1db0bd149a5966d',16,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(23,16,'test_llama.py','273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["file","lib/core.py"]','0e81d1db0bd149a5966d',17,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(24,17,'test_long.py','e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76','run','["new",""]','43d70b7747b841bdbc04',18,NULL,0,NULL,NULL,'{"test_long.py::test_size":"unknown"}');
INSERT INTO "needs" VALUES(25,18,'test_parallel.py','2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b','run','["file","lib/core.py"]','d2878ef07231421d98e5',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(26,19,'CPU-Build','6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f','reused',NULL,NULL,15,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(27,20,'test_core.py -k "not slow"','68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','reused',NULL,NULL,16,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(28,20,'test_llama.py','273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','reused',NULL,NULL,17,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(29,21,'test_long.py','e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76','run','["failed","8"]','0b6453a69e2448979ecd',19,NULL,0,NULL,NULL,'{"test_long.py::test_size":"unknown"}');
INSERT INTO "needs" VALUES(30,22,'test_parallel.py','2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b','run','["file","lib/core.py"]','074f82944ded4fdaaae8',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(31,23,'CPU-Build','cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/llama.py"]','ea214414b4fd493fb95e',20,NULL,0,'6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f',NULL,NULL);
INSERT INTO "needs" VALUES(32,24,'test_core.py -k "not slow"','68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','reused',NULL,NULL,16,NULL,0,NULL,NULL,NULL);
INSERT INTO "needs" VALUES(33,24,'test_llama.py','a1eb88e15bf8ba3b9f5e0a821e7f4f9b.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','run','["file","lib/llama.py"]','088f3f0bccba4cb6913d',NULL,NULL,0,'273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f',NULL,NULL);
INSERT INTO "needs" VALUES(34,25,'test_parallel.py','3f05da713b18531d6b9b7b22242e34c3..52ce5d338fa3be32e089a783a9c6a49b','run','["file","lib/core.py"]','603dad2fabb5480a9346',NULL,NULL,0,'2c4c517e9c8c0673a993db824228f37c..52ce5d338fa3be32e089a783a9c6a49b',NULL,NULL);
INSERT INTO "needs" VALUES(35,26,'CPU-Build','828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f','run','["file","lib/llama.py"]','d0a1e367c9524c8383c2',NULL,NULL,0,'6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f',NULL,NULL);
CREATE TABLE outbox (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	change_id INTEGER NOT NULL, 
	"commit" TEXT, 
	body TEXT, 
	status TEXT, 
	urgent BOOLEAN NOT NULL, 
	issue TEXT, 
	marker TEXT NOT NULL, 
	remote_id TEXT, 
	version INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DATETIME, 
	sent_at DATETIME, 
	CONSTRAINT pk_outbox PRIMARY KEY (id), 
	CONSTRAINT fk_outbox_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT uq_outbox_key UNIQUE ("key")
);
INSERT INTO "outbox" VALUES(1,'status:@FOLDER@/checkout/.git:9d9f234db1509dab237bdc3ccbb5beda78a89fe7:stagebot/post-merge',1,'9d9f234db1509dab237bdc3ccbb5beda78a89fe7',NULL,'{"context":"stagebot/post-merge","state":"success","description":"PR_Github #1: 3 passed, 0 failed, 1 skipped, 2 waived","url":null}',1,NULL,'<!-- stagebot:e4fa9e7dc2ff275a -->',NULL,3,0,NULL,'@DAY+0@ 05:23:30.394725');
INSERT INTO "outbox" VALUES(2,'pipeline:1:start',1,NULL,'PR_Github #1 [ run ] triggered by Bot. Commit: 9d9f234

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 2 passed, 1 skipped, 2 waived in 0 s |',NULL,0,NULL,'<!-- stagebot:b5eca7d09960d270 -->','terminal',6,0,NULL,'@DAY+0@ 05:23:30.421335');
INSERT INTO "outbox" VALUES(3,'pipeline:1:end',1,NULL,'PR_Github #1 [ run ] completed with state SUCCESS. Commit: 9d9f234
L0_MergeRequest_PR pipeline #1 completed with status: ''SUCCESS''

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 2 passed, 1 skipped, 2 waived in 0 s |

Gate: **success**. `PR_Github #1: 3 passed, 0 failed, 1 skipped, 2 waived`

GPU-minutes: 0.0 spent, 0.0 saved by reuse.',NULL,1,NULL,'<!-- stagebot:0b81bc3a8946c489 -->','terminal',1,0,NULL,'@DAY+0@ 05:23:30.434128');
INSERT INTO "outbox" VALUES(4,'status:@FOLDER@/checkout/.git:e62a91dee7a376380118e4e2bd340b781ea6e00a:stagebot',2,'e62a91dee7a376380118e4e2bd340b781ea6e00a',NULL,'{"context":"stagebot","state":"failure","description":"PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works","url":null}',1,NULL,'<!-- stagebot:69ff516af96dc902 -->',NULL,3,0,NULL,'@DAY+0@ 05:23:45.252115');
INSERT INTO "outbox" VALUES(5,'pipeline:2:start',2,NULL,'PR_Github #2 [ run ] triggered by Bot. Commit: e62a91d

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |',NULL,0,NULL,'<!-- stagebot:a0683649ff09bd36 -->','terminal',6,0,NULL,'@DAY+0@ 05:23:45.291220');
INSERT INTO "outbox" VALUES(6,'pipeline:2:end',2,NULL,'PR_Github #2 [ run ] completed with state FAILURE. Commit: e62a91d
L0_MergeRequest_PR pipeline #2 completed with status: ''FAILURE''

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |

Gate: **failure**. `PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.',NULL,1,NULL,'<!-- stagebot:38d996e781172cd0 -->','terminal',1,0,NULL,'@DAY+0@ 05:23:45.328318');
INSERT INTO "outbox" VALUES(7,'status:org/project:e00a20eb80bef30f31a2c02b73c67f381626bda1:stagebot/post-merge',3,'e00a20eb80bef30f31a2c02b73c67f381626bda1',NULL,'{"context":"stagebot/post-merge","state":"success","description":"PR_Github #3: 4 passed, 0 failed, 1 skipped, 3 waived","url":null}',1,NULL,'<!-- stagebot:79c8345725171962 -->',NULL,2,0,NULL,'@DAY+0@ 05:24:08.717079');
INSERT INTO "outbox" VALUES(8,'status:org/project:5403886672b91cfa3166d06cc332163cac268c17:stagebot',4,'5403886672b91cfa3166d06cc332163cac268c17',NULL,'{"context":"stagebot","state":"failure","description":"PR_Github #4: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works","url":null}',1,NULL,'<!-- stagebot:e6002c3e8530648d -->',NULL,3,0,NULL,'@DAY+0@ 05:24:24.196183');
INSERT INTO "outbox" VALUES(9,'pipeline:4:start',4,NULL,'PR_Github #4 [ run ] triggered by Bot. Commit: 5403886 [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1005)

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 3 |',NULL,0,NULL,'<!-- stagebot:a9c01d3a610a4890 -->','1007',6,0,NULL,'@DAY+0@ 05:24:24.287994');
INSERT INTO "outbox" VALUES(10,'pipeline:4:end',4,NULL,'PR_Github #4 [ run ] completed with state FAILURE. Commit: 5403886
L0_MergeRequest_PR pipeline #4 completed with status: ''FAILURE''

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 3 |

Gate: **failure**. `PR_Github #4: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.',NULL,1,NULL,'<!-- stagebot:ca9b69e5deda0e3e -->','1009',1,0,NULL,'@DAY+0@ 05:24:24.394081');
INSERT INTO "outbox" VALUES(11,'status:org/project:7659f85deef0aeffc3eb06793c1aec5427f8334a:stagebot',4,'7659f85deef0aeffc3eb06793c1aec5427f8334a',NULL,'{"context":"stagebot","state":"success","description":"PR_Github #5: 2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived","url":null}',1,NULL,'<!-- stagebot:9516b1f3b51bc201 -->',NULL,3,0,NULL,'@DAY+0@ 05:24:33.816922');
INSERT INTO "outbox" VALUES(12,'pipeline:5:start',4,NULL,'PR_Github #5 [ run ] triggered by Bot. Commit: 7659f85 [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1010)

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 1 flaky, 1 passed, 1 skipped, 2 waived in 0 s |',NULL,0,NULL,'<!-- stagebot:017a467e3d23af99 -->','1012',6,0,NULL,'@DAY+0@ 05:24:33.867680');
INSERT INTO "outbox" VALUES(13,'pipeline:5:end',4,NULL,'PR_Github #5 [ run ] completed with state SUCCESS. Commit: 7659f85
L0_MergeRequest_PR pipeline #5 completed with status: ''SUCCESS''

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | passed | 1 flaky, 1 passed, 1 skipped, 2 waived in 0 s |

- Flaky, passed only on a retry: `test_core.py::test_flaky (1 time so far)`.

Gate: **success**. `PR_Github #5: 2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived`

GPU-minutes: 0.1 spent, 0.0 saved by reuse.',NULL,1,NULL,'<!-- stagebot:005f1692c1a5169c -->','1014',1,0,NULL,'@DAY+0@ 05:24:33.909195');
INSERT INTO "outbox" VALUES(14,'status:org/project:bf3501a9ab02c0d5fa2dfd533047acbcdd92054f:stagebot',4,'bf3501a9ab02c0d5fa2dfd533047acbcdd92054f',NULL,'{"context":"stagebot","state":"success","description":"Pipeline 5 reused by maintainer","url":null}',1,NULL,'<!-- stagebot:dbcf31e26097137c -->',NULL,2,0,NULL,'@DAY+0@ 05:24:35.021604');
INSERT INTO "outbox" VALUES(15,'pipeline:6:start',4,NULL,'PR_Github #6 [ reuse-pipeline ] triggered by Bot. Commit: bf3501a [Link to invocation](https://github.example.org/org/project/pull/1#issuecomment-1015)',NULL,0,NULL,'<!-- stagebot:daa5c46f9193a6ab -->','1017',1,0,NULL,'@DAY+0@ 05:24:35.087101');
INSERT INTO "outbox" VALUES(16,'pipeline:6:end',4,NULL,'PR_Github #6 [ reuse-pipeline ] completed with state SUCCESS. Commit: bf3501a
Reusing PR_Github #5 for commit bf3501a

Stored as an override by `maintainer`.

Proven unchanged: `CPU-Build`, `H100-PyTorch`.',NULL,1,NULL,'<!-- stagebot:1dcd25556827090b -->','1018',1,0,NULL,'@DAY+0@ 05:24:35.144512');
INSERT INTO "outbox" VALUES(17,'status:org/project:61d2e2244403d684e65275369226d0e7dc838306:stagebot',5,'61d2e2244403d684e65275369226d0e7dc838306',NULL,'{"context":"stagebot","state":"success","description":"Testing skipped by maintainer: in a hurry","url":null}',1,NULL,'<!-- stagebot:3f2e56898a4f5fb8 -->',NULL,2,0,NULL,'@DAY+0@ 05:24:36.089603');
INSERT INTO "outbox" VALUES(18,'pipeline:7:start',5,NULL,'PR_Github #7 [ skip ] triggered by Bot. Commit: 61d2e22 [Link to invocation](https://github.example.org/org/project/pull/2#issuecomment-1020)',NULL,0,NULL,'<!-- stagebot:96b0922161cf2cae -->','1022',1,0,NULL,'@DAY+0@ 05:24:36.184384');
INSERT INTO "outbox" VALUES(19,'pipeline:7:end',5,NULL,'PR_Github #7 [ skip ] completed with state SUCCESS. Commit: 61d2e22
Skipping testing for commit 61d2e22

Stored as an override by `maintainer`: `in a hurry`

This goes untested, and runs after the merge:

- `CPU-Build`
- `H100-PyTorch`: `test_core.py -k "not slow"`, `test_llama.py`

- Waivers lifted: `test_long.py SKIP (too slow)`.',NULL,1,NULL,'<!-- stagebot:29a6eea96ff17727 -->','1023',1,0,NULL,'@DAY+0@ 05:24:36.292171');
INSERT INTO "outbox" VALUES(20,'status:org/project:1905c8416e620da50386ba81330af62283562420:stagebot/post-merge',3,'1905c8416e620da50386ba81330af62283562420',NULL,'{"context":"stagebot/post-merge","state":"failure","description":"PR_Github #9: 3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size","url":null}',1,NULL,'<!-- stagebot:d9a2b96dfd0d7703 -->',NULL,4,0,NULL,'@DAY+0@ 05:24:58.120332');
INSERT INTO "outbox" VALUES(21,'pipeline:8:failures',3,'1905c8416e620da50386ba81330af62283562420','PR_Github #8 [ post-merge ] completed with state FAILURE. Commit: 1905c84
L0_MergeRequest_PR pipeline #8 completed with status: ''FAILURE''

New on `main`. Each failure is reported once, until it passes again.

**The cause is unknown** (`unknown`, 1 failure)

```
H100-PyTorch-Post-Merge-1
  test_long.py::test_size
    AssertionError: assert 2 == 1
    +  where 2 = core.SIZE
```

Fix it, or revert the commit that broke it. To reproduce it:

```
stagebot run --stage-list H100-PyTorch-Post-Merge --test test_long.py::test_size
```

To waive it, add to `test_lists/waives.txt`:

```
full:sm90/test_long.py::test_size SKIP (unknown in pipeline 8)
```

Suspect commits:

```
1905c84 Change 7
```',NULL,1,NULL,'<!-- stagebot:0638fe19f82afa21 -->','1026',1,0,NULL,'@DAY+0@ 05:24:49.110219');
INSERT INTO "outbox" VALUES(22,'debt:2',5,NULL,'After the merge, PR_Github #9 ran what PR_Github #7 left unproven, on `main` at 1905c84: 3 entries passed, 0 failed.',NULL,1,NULL,'<!-- stagebot:cfcb65e7ce17126e -->','1028',1,0,NULL,'@DAY+0@ 05:24:58.234261');
INSERT INTO "outbox" VALUES(23,'status:org/project:727d6198a4ca01755c963a8dfbb5ec11f12c4042:stagebot',6,'727d6198a4ca01755c963a8dfbb5ec11f12c4042',NULL,'{"context":"stagebot","state":"pending","description":"PR_Github #10: running","url":null}',1,NULL,'<!-- stagebot:1677c3ba28c3faed -->',NULL,2,0,NULL,'@DAY+0@ 05:25:14.164736');
INSERT INTO "outbox" VALUES(24,'pipeline:10:start',6,NULL,'PR_Github #10 [ run ] triggered by Bot. Commit: 727d619 [Link to invocation](https://github.example.org/org/project/pull/3#issuecomment-1030)

| Stage                       | State   | Details |
| --------------------------- | ------- | ------- |
| `CPU-Build`                 | passed  | 1 passed in 0 s |
| `H100-PyTorch-1`            | running | 1 entry to run; 1 entry reused from pipeline 8 |
| `DGX_H100-2_GPUs-PyTorch-1` | waiting | 1 entry to run |',NULL,0,NULL,'<!-- stagebot:553cf3ae1c1b236e -->','1032',5,0,'@DAY+0@ 05:25:34.289906','@DAY+0@ 05:25:14.289906');
INSERT INTO "outbox" VALUES(25,'status:org/project:7704130513233dde2e2996a6132c1f306891dd78:stagebot',7,'7704130513233dde2e2996a6132c1f306891dd78',NULL,'{"context":"stagebot","state":"pending","description":"Not tested yet; waiting for /bot run","url":null}',1,NULL,'<!-- stagebot:5d795e7170823231 -->',NULL,1,0,NULL,'@DAY+0@ 05:25:17.673116');
INSERT INTO "outbox" VALUES(26,'pipeline:11:start',7,NULL,'PR_Github #11 [ run ] triggered by Bot. Commit: 7704130 [Link to invocation](https://github.example.org/org/project/pull/4#issuecomment-1034)

This is a partial run (`--skip-test`), so it does not set the gate.

| Stage       | State   | Details |
| ----------- | ------- | ------- |
| `CPU-Build` | waiting | 1 entry to run |',NULL,0,NULL,'<!-- stagebot:9f65dd6c4d6c8824 -->','1036',2,0,NULL,'@DAY+0@ 05:25:17.714061');
INSERT INTO "outbox" VALUES(27,'status:org/project:22ff51b8f4ea663c7e87a2b4456eb020d00e365d:stagebot',8,'22ff51b8f4ea663c7e87a2b4456eb020d00e365d',NULL,'{"context":"stagebot","state":"pending","description":"Not tested yet; waiting for /bot run","url":null}',1,NULL,'<!-- stagebot:26de7d1b1e24918f -->',NULL,1,0,NULL,'@DAY+0@ 05:25:18.304722');
INSERT INTO "outbox" VALUES(28,'reply:22',8,NULL,'**stagebot** runs this pull request''s tests when someone with write permission asks.

| Command                                                   | Does |
| --------------------------------------------------------- | ---- |
| `/bot run [FLAGS]`                                        | Run what has not yet passed on the same inputs. An earlier pipeline ends as ABORTED. |
| `/bot plan [FLAGS]`                                       | Say what `run` would do with the same flags, and start nothing. |
| `/bot kill`                                               | Stop the running pipeline. |
| `/bot skip --comment "REASON" [--commit SHA]`             | Turn the gate green without testing. Your name and reason are stored. |
| `/bot reuse-pipeline [--comment "REASON"] [--commit SHA]` | Let the last full pipeline that passed vouch for this commit, and stop running work. |
| `/bot status`                                             | Show the gate and the latest pipeline. |
| `/bot help`                                               | Show this help. So do `-h` and `--help`. |

| Flag of `run`                             | Does |
| ----------------------------------------- | ---- |
| `--reuse-test [ID]`                       | Reuse earlier results, as by default; with a number, only that pipeline''s. |
| `--disable-reuse-test`                    | Build and test everything again. |
| `--disable-fail-fast`                     | Let other stages go on after one fails. |
| `--add-multi-gpu-test`                    | Add the pre-merge multi-GPU stages. |
| `--post-merge`                            | Add the multi-GPU and post-merge stages. |
| `--extra-stage "A, B*"`                   | Add these stages; `*` is a wildcard. |
| `--detailed-log`                          | Log the output of every test, not only of failures. |
| `--high-priority`                         | Put its jobs at the front of the queue. |
| `--commit SHA`                            | Use this commit of the pull request, not its head. |
| `--stage-list "A, B*"`                    | (partial) Only these stages or shards. |
| `--gpu-type "H100"`                       | (partial) Only stages whose names begin with these. |
| `--test-backend "pytorch, cpp"`           | (partial) Only stages of these backends, or of none. |
| `--test PATTERN`                          | (partial) Only the tests that match; may be repeated. |
| `--repeat N`                              | Run the tests of `--test` this often, without retries. |
| `--model NAME`                            | (partial) Only these models'' tests. |
| `--only-multi-gpu-test, --multi-gpu-test` | (partial) Only the multi-GPU stages. |
| `--disable-multi-gpu-test`                | (partial) No pre-merge multi-GPU stages. |
| `--skip-test`                             | (partial) Only the build and sanity stages. |
| `--debug`                                 | (partial) Keep the workspace of the one stage in `--stage-list` open for a while. |

Flags marked (partial) make a partial run, which never sets the gate.

Where it differs from TensorRT-LLM''s bot:

- Results are reused for each entry whose inputs are unchanged, across commits too, and a new run adopts the running jobs that it needs.
- A wrong flag, stage, GPU type or backend is answered before anything starts or stops.
- A stage named without its shard number means all its shards.
- State and status always agree. INCOMPLETE means that nothing failed but a stage could not run.
- `reuse-pipeline` needs an earlier full pipeline that passed, and says what is only vouched for.
- A command may begin any line of a comment. In code or a quote it is ignored.
- `plan`, `status`, `--commit`, `--test`, `--repeat` and `--model` are new. Settings, not labels, limit who may do what.

To find the stage that runs a test, use `stagebot map --tests PATTERN` in a checkout.',NULL,0,NULL,'<!-- stagebot:3868b6d9ae6910fa -->',NULL,1,1,'@DAY+0@ 05:25:19.397555',NULL);
INSERT INTO "outbox" VALUES(29,'reply:25',2,NULL,'Commit e62a91d. Gate: **failure**. `PR_Github #2: 2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works`

The latest pipeline is PR_Github #2 [ run ], on e62a91d, asked for by `the terminal''s user`: FAILURE.

**This change broke it** (`this_change`, 1 failure)

```
H100-PyTorch-1
  test_llama.py::test_works
    AssertionError: it broke — badly
    assert False
    +  where False = llama.WORKS
```

It does not fail on the merge base, so fix it here. To reproduce it:

```
stagebot run --stage-list H100-PyTorch --test test_llama.py::test_works
```

| Stage            | State  | Details |
| ---------------- | ------ | ------- |
| `CPU-Build`      | passed | 1 passed in 0 s |
| `H100-PyTorch-1` | failed | 1 failed, 1 waived in 0 s; 1 entry reused from pipeline 1 |',NULL,0,NULL,'<!-- stagebot:d5f66abd1bed62ac -->',NULL,1,0,'@DAY+0@ 05:25:30.200822',NULL);
CREATE TABLE outputs (
	job_id TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_outputs PRIMARY KEY (job_id), 
	CONSTRAINT fk_outputs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "outputs" VALUES('f212f549389e4a4db6d2',1865,'@DAY+0@ 05:23:26.922466');
INSERT INTO "outputs" VALUES('3fe71dae58ca4498b11b',4884,'@DAY+0@ 05:23:30.203893');
INSERT INTO "outputs" VALUES('c03898b0444b48628aca',1865,'@DAY+0@ 05:23:36.315883');
INSERT INTO "outputs" VALUES('e45af3b7d3dc490fb13f',7393,'@DAY+0@ 05:23:44.991439');
INSERT INTO "outputs" VALUES('613788d4416d4ed4aae5',1962,'@DAY+0@ 05:24:00.330108');
INSERT INTO "outputs" VALUES('8003a3e1861448ada7db',4983,'@DAY+0@ 05:24:04.353886');
INSERT INTO "outputs" VALUES('d2d9570fc34b43f2b9cc',2699,'@DAY+0@ 05:24:08.109043');
INSERT INTO "outputs" VALUES('5fbb76b09e4a44f8bbe4',4268,'@DAY+0@ 05:24:12.834300');
INSERT INTO "outputs" VALUES('9019294e1f1f45afa814',2758,'@DAY+0@ 05:24:12.933720');
INSERT INTO "outputs" VALUES('9f6496de76804f399fe3',1962,'@DAY+0@ 05:24:15.066551');
INSERT INTO "outputs" VALUES('a415ffa8728f45e8a45d',7490,'@DAY+0@ 05:24:23.722234');
INSERT INTO "outputs" VALUES('56dc849d5531479ab03a',1968,'@DAY+0@ 05:24:27.066203');
INSERT INTO "outputs" VALUES('849cd08ae84847b29e34',6749,'@DAY+0@ 05:24:33.537646');
INSERT INTO "outputs" VALUES('97c2793cae504cb1ac7d',1962,'@DAY+0@ 05:24:38.749231');
INSERT INTO "outputs" VALUES('0e81d1db0bd149a5966d',4982,'@DAY+0@ 05:24:42.709134');
INSERT INTO "outputs" VALUES('43d70b7747b841bdbc04',5715,'@DAY+0@ 05:24:47.648383');
INSERT INTO "outputs" VALUES('c40eea97238e47e4be97',4268,'@DAY+0@ 05:24:52.223648');
INSERT INTO "outputs" VALUES('0b6453a69e2448979ecd',5713,'@DAY+0@ 05:24:57.688791');
INSERT INTO "outputs" VALUES('ea214414b4fd493fb95e',1970,'@DAY+0@ 05:25:15.590177');
CREATE TABLE overrides (
	id INTEGER NOT NULL, 
	pipeline_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	who TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	unproven TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	owed_on_id INTEGER, 
	paid_by_id INTEGER, 
	CONSTRAINT pk_overrides PRIMARY KEY (id), 
	CONSTRAINT fk_overrides_owed_on_id FOREIGN KEY(owed_on_id) REFERENCES changes (id), 
	CONSTRAINT fk_overrides_paid_by_id FOREIGN KEY(paid_by_id) REFERENCES pipelines (id), 
	CONSTRAINT fk_overrides_pipeline_id FOREIGN KEY(pipeline_id) REFERENCES pipelines (id)
);
INSERT INTO "overrides" VALUES(1,6,'reuse-pipeline','maintainer','','bf3501a9ab02c0d5fa2dfd533047acbcdd92054f','[]','@DAY+0@ 05:24:34.834315',NULL,NULL);
INSERT INTO "overrides" VALUES(2,7,'skip','maintainer','in a hurry','61d2e2244403d684e65275369226d0e7dc838306','[["CPU-Build","CPU-Build"],["H100-PyTorch","test_core.py -k \"not slow\""],["H100-PyTorch","test_llama.py"]]','@DAY+0@ 05:24:35.950545',3,9);
CREATE TABLE pauses (
	id INTEGER NOT NULL, 
	platform TEXT NOT NULL, 
	who TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_pauses PRIMARY KEY (id)
);
INSERT INTO "pauses" VALUES(1,'cpu','on-call','moving racks','@DAY+0@ 05:25:02.750345','@DAY+6@ 21:25:02.750345');
CREATE TABLE pipelines (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	change_id INTEGER NOT NULL, 
	command TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	base_branch TEXT NOT NULL, 
	requested_by TEXT NOT NULL, 
	invocation_url TEXT, 
	state TEXT NOT NULL, 
	decides BOOLEAN NOT NULL, 
	hold TEXT, 
	summary TEXT NOT NULL, 
	fail_fast BOOLEAN NOT NULL, 
	high_priority BOOLEAN NOT NULL, 
	event_id INTEGER, 
	may_override BOOLEAN NOT NULL, 
	chosen TEXT NOT NULL, 
	lacking TEXT, 
	notes TEXT NOT NULL, 
	source_id INTEGER, 
	merge_base TEXT, 
	tolerant BOOLEAN NOT NULL, 
	gpu_seconds_spent DOUBLE NOT NULL, 
	gpu_seconds_saved DOUBLE NOT NULL, 
	created_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	CONSTRAINT fk_pipelines_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT fk_pipelines_source_id FOREIGN KEY(source_id) REFERENCES pipelines (id)
);
INSERT INTO "pipelines" VALUES(1,1,'run','9d9f234db1509dab237bdc3ccbb5beda78a89fe7','main','the terminal''s user',NULL,'success',1,NULL,'3 passed, 0 failed, 1 skipped, 2 waived',1,0,1,1,'["CPU-Build","H100-PyTorch"]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,NULL,0,2.314,0.0,'@DAY+0@ 05:23:25.385930','@DAY+0@ 05:23:30.299865');
INSERT INTO "pipelines" VALUES(2,2,'run','e62a91dee7a376380118e4e2bd340b781ea6e00a','main','the terminal''s user',NULL,'failure',1,NULL,'2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works',1,0,2,1,'["CPU-Build","H100-PyTorch"]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,'9d9f234db1509dab237bdc3ccbb5beda78a89fe7',0,7.597,0.011,'@DAY+0@ 05:23:34.931831','@DAY+0@ 05:23:45.113051');
INSERT INTO "pipelines" VALUES(3,3,'post-merge','e00a20eb80bef30f31a2c02b73c67f381626bda1','main','stagebot',NULL,'success',1,NULL,'4 passed, 0 failed, 1 skipped, 3 waived',0,0,NULL,0,'[]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,NULL,0,14.145,0.0,'@DAY+0@ 05:23:58.278161','@DAY+0@ 05:24:08.298104');
INSERT INTO "pipelines" VALUES(4,4,'run','5403886672b91cfa3166d06cc332163cac268c17','main','maintainer','https://github.example.org/org/project/pull/1#issuecomment-1005','failure',1,NULL,'2 passed, 1 failed, 1 skipped, 2 waived; test_llama.py::test_works',1,0,5,1,'["CPU-Build","H100-PyTorch"]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,'e00a20eb80bef30f31a2c02b73c67f381626bda1',0,7.736,0.023,'@DAY+0@ 05:24:13.907881','@DAY+0@ 05:24:23.953173');
INSERT INTO "pipelines" VALUES(5,4,'run','7659f85deef0aeffc3eb06793c1aec5427f8334a','main','maintainer','https://github.example.org/org/project/pull/1#issuecomment-1010','success',1,NULL,'2 passed, 0 failed, 1 skipped, 1 flaky, 2 waived',1,0,7,1,'["CPU-Build","H100-PyTorch"]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{"test_core.py::test_flaky":1},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,'e00a20eb80bef30f31a2c02b73c67f381626bda1',0,5.366,0.0,'@DAY+0@ 05:24:25.756096','@DAY+0@ 05:24:33.661142');
INSERT INTO "pipelines" VALUES(6,4,'reuse-pipeline','bf3501a9ab02c0d5fa2dfd533047acbcdd92054f','main','maintainer','https://github.example.org/org/project/pull/1#issuecomment-1015','success',1,NULL,'Pipeline 5 reused by maintainer',1,0,9,0,'[]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',5,'e00a20eb80bef30f31a2c02b73c67f381626bda1',0,0.0,0.0,'@DAY+0@ 05:24:34.821850','@DAY+0@ 05:24:34.834310');
INSERT INTO "pipelines" VALUES(7,5,'skip','61d2e2244403d684e65275369226d0e7dc838306','main','maintainer','https://github.example.org/org/project/pull/2#issuecomment-1020','success',1,NULL,'Testing skipped by maintainer: in a hurry',1,0,11,0,'[]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":["test_long.py SKIP (too slow)"],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,NULL,0,0.0,0.0,'@DAY+0@ 05:24:35.909073','@DAY+0@ 05:24:35.950539');
INSERT INTO "pipelines" VALUES(8,3,'post-merge','1905c8416e620da50386ba81330af62283562420','main','stagebot',NULL,'failure',1,NULL,'3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size',0,0,NULL,0,'[]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":["1905c84 Change 7"],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,NULL,0,13.486,0.0,'@DAY+0@ 05:24:37.576888','@DAY+0@ 05:24:47.813448');
INSERT INTO "pipelines" VALUES(9,3,'post-merge','1905c8416e620da50386ba81330af62283562420','main','stagebot',NULL,'failure',1,NULL,'3 passed, 1 failed, 1 skipped, 2 waived; test_long.py::test_size',0,0,NULL,0,'[]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":["1905c84 Change 7"],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,NULL,0,7.825,0.095,'@DAY+0@ 05:24:48.469529','@DAY+0@ 05:24:57.842508');
INSERT INTO "pipelines" VALUES(10,6,'run','727d6198a4ca01755c963a8dfbb5ec11f12c4042','main','maintainer','https://github.example.org/org/project/pull/3#issuecomment-1030','running',1,NULL,'running',1,0,18,1,'["CPU-Build","H100-PyTorch","DGX_H100-2_GPUs-PyTorch"]',NULL,'{"partial_flags":[],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,'1905c8416e620da50386ba81330af62283562420',0,0.0,0.0,'@DAY+0@ 05:25:13.950903',NULL);
INSERT INTO "pipelines" VALUES(11,7,'run','7704130513233dde2e2996a6132c1f306891dd78','main','maintainer','https://github.example.org/org/project/pull/4#issuecomment-1034','running',0,NULL,'running',1,0,20,1,'["CPU-Build"]','["566439fd247569d4b4f1ef5f2b6efbe1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f","828b477f78036f8c44780a5009820c9b..a71eba18ae63397706809ef4d0ec371f"]','{"partial_flags":["--skip-test"],"ended_full":null,"nothing_left":false,"behind":0,"deferred":[],"waivers_added":[],"waivers_lifted":[],"waivers_overdue":[],"entries_removed":[],"edited_files":[],"tests_added":[],"tolerated":[],"pauses":[],"flakes":{},"models":{"llama":["*llama*"]},"suspects":[],"now_skipped":[],"new_tests_after_merge":[],"new_tests_nowhere":[],"audit_trails":{},"misses":[],"stop_reason":null,"stopped_by":""}',NULL,'1905c8416e620da50386ba81330af62283562420',0,0.0,0.0,'@DAY+0@ 05:25:17.261993',NULL);
CREATE TABLE probe_streaks (
	id INTEGER NOT NULL, 
	waiver_id INTEGER NOT NULL, 
	stage TEXT NOT NULL, 
	sm INTEGER, 
	model TEXT, 
	outcome TEXT NOT NULL, 
	count INTEGER NOT NULL, 
	message TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	first_at DATETIME NOT NULL, 
	last_at DATETIME NOT NULL, 
	current BOOLEAN NOT NULL, 
	CONSTRAINT pk_probe_streaks PRIMARY KEY (id), 
	CONSTRAINT fk_probe_streaks_waiver_id FOREIGN KEY(waiver_id) REFERENCES waivers (id)
);
INSERT INTO "probe_streaks" VALUES(1,1,'H100-PyTorch',90,NULL,'passed',2,'','1905c8416e620da50386ba81330af62283562420','@DAY+0@ 05:24:12.841365','@DAY+0@ 05:24:52.225993',1);
INSERT INTO "probe_streaks" VALUES(2,2,'H100-PyTorch',90,'llama','failed',2,'ValueError: max error 0.5','1905c8416e620da50386ba81330af62283562420','@DAY+0@ 05:24:12.841365','@DAY+0@ 05:24:52.225993',1);
INSERT INTO "probe_streaks" VALUES(3,3,'H100-PyTorch-Post-Merge',90,NULL,'passed',1,'','e00a20eb80bef30f31a2c02b73c67f381626bda1','@DAY+0@ 05:24:12.953320','@DAY+0@ 05:24:12.953320',1);
CREATE TABLE results (
	id INTEGER NOT NULL, 
	change_id INTEGER NOT NULL, 
	pipeline_id INTEGER NOT NULL, 
	job_id TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	platform TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	vouches BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	tests TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	voided_at DATETIME, 
	void_reason TEXT, 
	CONSTRAINT pk_results PRIMARY KEY (id), 
	CONSTRAINT fk_results_change_id FOREIGN KEY(change_id) REFERENCES changes (id), 
	CONSTRAINT fk_results_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_results_pipeline_id FOREIGN KEY(pipeline_id) REFERENCES pipelines (id)
);
INSERT INTO "results" VALUES(1,1,1,'f212f549389e4a4db6d2','9d9f234db1509dab237bdc3ccbb5beda78a89fe7','cpu','CPU-Build','3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.204,'[{"id":"CPU-Build","outcome":"passed","seconds":0.204,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:23:26.922466',NULL,NULL);
INSERT INTO "results" VALUES(2,1,1,'3fe71dae58ca4498b11b','9d9f234db1509dab237bdc3ccbb5beda78a89fe7','h100','test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','passed',1,'',0.011,'[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.01,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.001,"message":"no weights","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:23:30.203893',NULL,NULL);
INSERT INTO "results" VALUES(3,1,1,'3fe71dae58ca4498b11b','9d9f234db1509dab237bdc3ccbb5beda78a89fe7','h100','test_llama.py','ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','passed',1,'',0.082,'[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.081,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:23:30.203893',NULL,NULL);
INSERT INTO "results" VALUES(4,2,2,'c03898b0444b48628aca','e62a91dee7a376380118e4e2bd340b781ea6e00a','cpu','CPU-Build','5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.144,'[{"id":"CPU-Build","outcome":"passed","seconds":0.144,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:23:36.315883',NULL,NULL);
INSERT INTO "results" VALUES(5,2,2,'e45af3b7d3dc490fb13f','e62a91dee7a376380118e4e2bd340b781ea6e00a','h100','test_llama.py','0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','failed',1,'AssertionError: it broke — badly',0.096,'[{"id":"test_llama.py::test_works","outcome":"failed","seconds":0.081,"message":"AssertionError: it broke \u2014 badly","details":"def test_works():\n        while Path(os.environ[\"SIGNALS\"], \"wait\").exists():\n            time.sleep(0.1)\n>       assert llama.WORKS, \"it broke \\N{EM DASH} badly\"\nE       AssertionError: it broke \u2014 badly\nE       assert False\nE        +  where False = llama.WORKS\n\ntests/test_llama.py:11: AssertionError","cause":"unknown","attempts":3},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.015,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:23:44.991439',NULL,NULL);
INSERT INTO "results" VALUES(6,3,3,'613788d4416d4ed4aae5','e00a20eb80bef30f31a2c02b73c67f381626bda1','cpu','CPU-Build','3fac33ead33fb4cd6db12f32b30c5456..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.018,'[{"id":"CPU-Build","outcome":"passed","seconds":0.018,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:00.330108',NULL,NULL);
INSERT INTO "results" VALUES(7,3,3,'8003a3e1861448ada7db','e00a20eb80bef30f31a2c02b73c67f381626bda1','h100','test_core.py -k "not slow"','5bf36478a3945459b6aa050a930c303d.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','passed',1,'',0.023,'[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.016,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.007,"message":"no weights","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:04.353886',NULL,NULL);
INSERT INTO "results" VALUES(8,3,3,'8003a3e1861448ada7db','e00a20eb80bef30f31a2c02b73c67f381626bda1','h100','test_llama.py','ed4c539a71d1c81378420779c2f9e981.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','passed',1,'',0.106,'[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.009,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.097,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:24:04.353886',NULL,NULL);
INSERT INTO "results" VALUES(9,3,3,'d2d9570fc34b43f2b9cc','e00a20eb80bef30f31a2c02b73c67f381626bda1','h100','test_parallel.py','8cc28fb23dda3805881bfb584e400071..52ce5d338fa3be32e089a783a9c6a49b','passed',1,'',0.002,'[{"id":"test_parallel.py::test_the_build_arrives","outcome":"passed","seconds":0.002,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:08.109043',NULL,NULL);
INSERT INTO "results" VALUES(10,4,4,'9f6496de76804f399fe3','5403886672b91cfa3166d06cc332163cac268c17','cpu','CPU-Build','5f53bfc0486e789d2b1a4e0919b7a71f..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.021,'[{"id":"CPU-Build","outcome":"passed","seconds":0.021,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:15.066551',NULL,NULL);
INSERT INTO "results" VALUES(11,4,4,'a415ffa8728f45e8a45d','5403886672b91cfa3166d06cc332163cac268c17','h100','test_llama.py','0edd9c616f03b8c75182a4445afa746f.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','failed',1,'AssertionError: it broke — badly',0.119,'[{"id":"test_llama.py::test_works","outcome":"failed","seconds":0.114,"message":"AssertionError: it broke \u2014 badly","details":"def test_works():\n        while Path(os.environ[\"SIGNALS\"], \"wait\").exists():\n            time.sleep(0.1)\n>       assert llama.WORKS, \"it broke \\N{EM DASH} badly\"\nE       AssertionError: it broke \u2014 badly\nE       assert False\nE        +  where False = llama.WORKS\n\ntests/test_llama.py:11: AssertionError","cause":"unknown","attempts":3},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.005,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:24:23.722234',NULL,NULL);
INSERT INTO "results" VALUES(12,4,5,'56dc849d5531479ab03a','7659f85deef0aeffc3eb06793c1aec5427f8334a','cpu','CPU-Build','a3fda499eeba1ee149b636bf6a24cb59..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.02,'[{"id":"CPU-Build","outcome":"passed","seconds":0.02,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:27.066203',NULL,NULL);
INSERT INTO "results" VALUES(13,4,5,'849cd08ae84847b29e34','7659f85deef0aeffc3eb06793c1aec5427f8334a','h100','test_llama.py','d166ab21b9643eb628649de74fe0e6a1.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','passed',1,'',0.087,'[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.002,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.085,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:24:33.537646',NULL,NULL);
INSERT INTO "results" VALUES(14,4,5,'849cd08ae84847b29e34','7659f85deef0aeffc3eb06793c1aec5427f8334a','h100','test_core.py -k "not slow"','b64ce5bc52ef2993ab5f8897f47d9b44.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','passed',1,'',0.046,'[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"flaky","seconds":0.032,"message":"ConnectionError: the link dropped","details":"def test_flaky():\n        signal = Path(os.environ[\"SIGNALS\"], \"fail-once\")\n        if signal.exists():\n            signal.unlink()\n>           raise ConnectionError(\"the link dropped\")\nE           ConnectionError: the link dropped\n\ntests/test_core.py:15: ConnectionError","cause":null,"attempts":2},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.014,"message":"no weights","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:33.537646',NULL,NULL);
INSERT INTO "results" VALUES(15,3,8,'97c2793cae504cb1ac7d','1905c8416e620da50386ba81330af62283562420','cpu','CPU-Build','6c35fe64d35384ac0cb7ff4f9436c9c4..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.023,'[{"id":"CPU-Build","outcome":"passed","seconds":0.023,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:38.749231',NULL,NULL);
INSERT INTO "results" VALUES(16,3,8,'0e81d1db0bd149a5966d','1905c8416e620da50386ba81330af62283562420','h100','test_core.py -k "not slow"','68e4a4893116645c7f172dc4e3b1ab59.0f7d157f41db1ef5fe1900a32d029f6c.126d29797d88560ee0464ae3f29be46b','passed',1,'',0.005,'[{"id":"test_core.py::test_fixed","outcome":"waived","seconds":0,"message":"https://example.org/bug/1","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_flaky","outcome":"passed","seconds":0.001,"message":"","details":"","cause":null,"attempts":1},{"id":"test_core.py::test_weights","outcome":"skipped","seconds":0.004,"message":"no weights","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:24:42.709134',NULL,NULL);
INSERT INTO "results" VALUES(17,3,8,'0e81d1db0bd149a5966d','1905c8416e620da50386ba81330af62283562420','h100','test_llama.py','273ea47029e536ba3e52cdcb78e1f7df.7d2633251a55062a1e995ee843d41907.49a80be0f87141c8fe4c82cd187d850f','passed',1,'',0.09,'[{"id":"test_llama.py::test_works","outcome":"passed","seconds":0.005,"message":"","details":"","cause":null,"attempts":1},{"id":"test_llama.py::test_scale","outcome":"waived","seconds":0.085,"message":"wrong scale","details":"def test_scale():\n>       raise ValueError(\"max error 0.5\")\nE       ValueError: max error 0.5\n\ntests/test_llama.py:15: ValueError","cause":null,"attempts":1}]','@DAY+0@ 05:24:42.709134',NULL,NULL);
INSERT INTO "results" VALUES(18,3,8,'43d70b7747b841bdbc04','1905c8416e620da50386ba81330af62283562420','h100','test_long.py','e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76','failed',1,'AssertionError: assert 2 == 1',0.103,'[{"id":"test_long.py::test_size","outcome":"failed","seconds":0.103,"message":"AssertionError: assert 2 == 1","details":"def test_size():\n>       assert core.SIZE == 1\nE       assert 2 == 1\nE        +  where 2 = core.SIZE\n\ntests/test_long.py:5: AssertionError","cause":"unknown","attempts":3}]','@DAY+0@ 05:24:47.648383',NULL,NULL);
INSERT INTO "results" VALUES(19,3,9,'0b6453a69e2448979ecd','1905c8416e620da50386ba81330af62283562420','h100','test_long.py','e1a1f591e4cca889e8006621dbc4533e..6e00441e8790fd3da6972e10a75e2e76','failed',1,'AssertionError: assert 2 == 1',0.12,'[{"id":"test_long.py::test_size","outcome":"failed","seconds":0.12,"message":"AssertionError: assert 2 == 1","details":"def test_size():\n>       assert core.SIZE == 1\nE       assert 2 == 1\nE        +  where 2 = core.SIZE\n\ntests/test_long.py:5: AssertionError","cause":"unknown","attempts":3}]','@DAY+0@ 05:24:57.688791',NULL,NULL);
INSERT INTO "results" VALUES(20,6,10,'ea214414b4fd493fb95e','727d6198a4ca01755c963a8dfbb5ec11f12c4042','cpu','CPU-Build','cba80e60fbb49306e382b93c1e8ca5a7..a71eba18ae63397706809ef4d0ec371f','passed',1,'',0.037,'[{"id":"CPU-Build","outcome":"passed","seconds":0.037,"message":"","details":"","cause":null,"attempts":1}]','@DAY+0@ 05:25:15.590177',NULL,NULL);
CREATE TABLE setbacks (
	job_id TEXT NOT NULL, 
	count INTEGER NOT NULL, 
	first_at DATETIME NOT NULL, 
	retry_at DATETIME NOT NULL, 
	error TEXT NOT NULL, 
	CONSTRAINT pk_setbacks PRIMARY KEY (job_id), 
	CONSTRAINT fk_setbacks_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "setbacks" VALUES('d0a1e367c9524c8383c2',2,'@DAY+0@ 05:25:17.553620','@DAY+0@ 05:25:20.865319','the job could not be submitted: cannot start job d0a1e367c9524c8383c2: [Errno 21] Is a directory: ''@FOLDER@/home/locks/submit''');
CREATE TABLE shards (
	id INTEGER NOT NULL, 
	pipeline_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	platform TEXT NOT NULL, 
	sm INTEGER, 
	phase INTEGER NOT NULL, 
	gpus INTEGER NOT NULL, 
	builds TEXT NOT NULL, 
	state TEXT NOT NULL, 
	note TEXT NOT NULL, 
	infrastructure BOOLEAN NOT NULL, 
	pause_id INTEGER, 
	CONSTRAINT pk_shards PRIMARY KEY (id), 
	CONSTRAINT fk_shards_pause_id FOREIGN KEY(pause_id) REFERENCES pauses (id), 
	CONSTRAINT fk_shards_pipeline_id FOREIGN KEY(pipeline_id) REFERENCES pipelines (id)
);
INSERT INTO "shards" VALUES(1,1,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(2,1,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(3,2,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(4,2,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','failed','',0,NULL);
INSERT INTO "shards" VALUES(5,3,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(6,3,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(7,3,'H100-PyTorch-Post-Merge-1','H100-PyTorch-Post-Merge','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(8,3,'DGX_H100-2_GPUs-PyTorch-1','DGX_H100-2_GPUs-PyTorch','h100',90,2,2,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(9,4,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(10,4,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','failed','',0,NULL);
INSERT INTO "shards" VALUES(11,5,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(12,5,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(13,6,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(14,6,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(15,8,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(16,8,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(17,8,'H100-PyTorch-Post-Merge-1','H100-PyTorch-Post-Merge','h100',90,1,1,'["CPU-Build"]','failed','',0,NULL);
INSERT INTO "shards" VALUES(18,8,'DGX_H100-2_GPUs-PyTorch-1','DGX_H100-2_GPUs-PyTorch','h100',90,2,2,'["CPU-Build"]','not_run','an earlier stage did not pass',0,NULL);
INSERT INTO "shards" VALUES(19,9,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(20,9,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','passed','',0,NULL);
INSERT INTO "shards" VALUES(21,9,'H100-PyTorch-Post-Merge-1','H100-PyTorch-Post-Merge','h100',90,1,1,'["CPU-Build"]','failed','',0,NULL);
INSERT INTO "shards" VALUES(22,9,'DGX_H100-2_GPUs-PyTorch-1','DGX_H100-2_GPUs-PyTorch','h100',90,2,2,'["CPU-Build"]','not_run','an earlier stage did not pass',0,NULL);
INSERT INTO "shards" VALUES(23,10,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','passed','',0,NULL);
INSERT INTO "shards" VALUES(24,10,'H100-PyTorch-1','H100-PyTorch','h100',90,1,1,'["CPU-Build"]','running','',0,NULL);
INSERT INTO "shards" VALUES(25,10,'DGX_H100-2_GPUs-PyTorch-1','DGX_H100-2_GPUs-PyTorch','h100',90,2,2,'["CPU-Build"]','planned','',0,NULL);
INSERT INTO "shards" VALUES(26,11,'CPU-Build','CPU-Build','cpu',NULL,0,0,'[]','planned','',0,NULL);
CREATE TABLE sightings (
	id INTEGER NOT NULL, 
	change_id INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	after_event INTEGER NOT NULL, 
	CONSTRAINT pk_sightings PRIMARY KEY (id), 
	CONSTRAINT fk_sightings_change_id FOREIGN KEY(change_id) REFERENCES changes (id)
);
INSERT INTO "sightings" VALUES(1,1,'9d9f234db1509dab237bdc3ccbb5beda78a89fe7','@DAY+0@ 05:23:24.633819',1);
INSERT INTO "sightings" VALUES(2,2,'e62a91dee7a376380118e4e2bd340b781ea6e00a','@DAY+0@ 05:23:34.379248',2);
INSERT INTO "sightings" VALUES(3,4,'5403886672b91cfa3166d06cc332163cac268c17','@DAY+0@ 05:24:13.000000',4);
INSERT INTO "sightings" VALUES(4,4,'5403886672b91cfa3166d06cc332163cac268c17','@DAY+0@ 05:24:13.000000',5);
INSERT INTO "sightings" VALUES(5,4,'7659f85deef0aeffc3eb06793c1aec5427f8334a','@DAY+0@ 05:24:24.000000',6);
INSERT INTO "sightings" VALUES(6,4,'7659f85deef0aeffc3eb06793c1aec5427f8334a','@DAY+0@ 05:24:24.000000',7);
INSERT INTO "sightings" VALUES(7,4,'bf3501a9ab02c0d5fa2dfd533047acbcdd92054f','@DAY+0@ 05:24:34.000000',8);
INSERT INTO "sightings" VALUES(8,4,'bf3501a9ab02c0d5fa2dfd533047acbcdd92054f','@DAY+0@ 05:24:34.000000',9);
INSERT INTO "sightings" VALUES(9,5,'61d2e2244403d684e65275369226d0e7dc838306','@DAY+0@ 05:24:35.000000',10);
INSERT INTO "sightings" VALUES(10,5,'61d2e2244403d684e65275369226d0e7dc838306','@DAY+0@ 05:24:35.000000',11);
INSERT INTO "sightings" VALUES(11,5,'61d2e2244403d684e65275369226d0e7dc838306','@DAY+0@ 05:24:36.000000',12);
INSERT INTO "sightings" VALUES(12,5,'61d2e2244403d684e65275369226d0e7dc838306','@DAY+0@ 05:24:36.000000',16);
INSERT INTO "sightings" VALUES(13,6,'727d6198a4ca01755c963a8dfbb5ec11f12c4042','@DAY+0@ 05:25:12.000000',17);
INSERT INTO "sightings" VALUES(14,6,'727d6198a4ca01755c963a8dfbb5ec11f12c4042','@DAY+0@ 05:25:12.000000',18);
INSERT INTO "sightings" VALUES(15,7,'7704130513233dde2e2996a6132c1f306891dd78','@DAY+0@ 05:25:16.000000',19);
INSERT INTO "sightings" VALUES(16,7,'7704130513233dde2e2996a6132c1f306891dd78','@DAY+0@ 05:25:16.000000',20);
INSERT INTO "sightings" VALUES(17,8,'22ff51b8f4ea663c7e87a2b4456eb020d00e365d','@DAY+0@ 05:25:17.000000',21);
INSERT INTO "sightings" VALUES(18,8,'22ff51b8f4ea663c7e87a2b4456eb020d00e365d','@DAY+0@ 05:25:17.000000',22);
INSERT INTO "sightings" VALUES(19,9,'51984ff2dae7018c569e495dd5dc41da54a8d6f7','@DAY+0@ 05:25:18.000000',23);
CREATE TABLE test_runs (
	id INTEGER NOT NULL, 
	result_id INTEGER NOT NULL, 
	repository TEXT NOT NULL, 
	test TEXT NOT NULL, 
	sm INTEGER NOT NULL, 
	outcome TEXT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	CONSTRAINT pk_test_runs PRIMARY KEY (id), 
	CONSTRAINT fk_test_runs_result_id FOREIGN KEY(result_id) REFERENCES results (id)
);
INSERT INTO "test_runs" VALUES(1,1,'@FOLDER@/checkout/.git','CPU-Build',0,'passed',0.204);
INSERT INTO "test_runs" VALUES(2,2,'@FOLDER@/checkout/.git','test_core.py::test_fixed',90,'waived',0.0);
INSERT INTO "test_runs" VALUES(3,2,'@FOLDER@/checkout/.git','test_core.py::test_flaky',90,'passed',0.01);
INSERT INTO "test_runs" VALUES(4,2,'@FOLDER@/checkout/.git','test_core.py::test_weights',90,'skipped',0.001);
INSERT INTO "test_runs" VALUES(5,3,'@FOLDER@/checkout/.git','test_llama.py::test_works',90,'passed',0.001);
INSERT INTO "test_runs" VALUES(6,3,'@FOLDER@/checkout/.git','test_llama.py::test_scale',90,'waived',0.081);
INSERT INTO "test_runs" VALUES(7,4,'@FOLDER@/checkout/.git','CPU-Build',0,'passed',0.144);
INSERT INTO "test_runs" VALUES(8,5,'@FOLDER@/checkout/.git','test_llama.py::test_works',90,'failed',0.081);
INSERT INTO "test_runs" VALUES(9,5,'@FOLDER@/checkout/.git','test_llama.py::test_scale',90,'waived',0.015);
INSERT INTO "test_runs" VALUES(10,6,'org/project','CPU-Build',0,'passed',0.018);
INSERT INTO "test_runs" VALUES(11,7,'org/project','test_core.py::test_fixed',90,'waived',0.0);
INSERT INTO "test_runs" VALUES(12,7,'org/project','test_core.py::test_flaky',90,'passed',0.016);
INSERT INTO "test_runs" VALUES(13,7,'org/project','test_core.py::test_weights',90,'skipped',0.007);
INSERT INTO "test_runs" VALUES(14,8,'org/project','test_llama.py::test_works',90,'passed',0.009);
INSERT INTO "test_runs" VALUES(15,8,'org/project','test_llama.py::test_scale',90,'waived',0.097);
INSERT INTO "test_runs" VALUES(16,9,'org/project','test_parallel.py::test_the_build_arrives',90,'passed',0.002);
INSERT INTO "test_runs" VALUES(17,10,'org/project','CPU-Build',0,'passed',0.021);
INSERT INTO "test_runs" VALUES(18,11,'org/project','test_llama.py::test_works',90,'failed',0.114);
INSERT INTO "test_runs" VALUES(19,11,'org/project','test_llama.py::test_scale',90,'waived',0.005);
INSERT INTO "test_runs" VALUES(20,12,'org/project','CPU-Build',0,'passed',0.02);
INSERT INTO "test_runs" VALUES(21,13,'org/project','test_llama.py::test_works',90,'passed',0.002);
INSERT INTO "test_runs" VALUES(22,13,'org/project','test_llama.py::test_scale',90,'waived',0.085);
INSERT INTO "test_runs" VALUES(23,14,'org/project','test_core.py::test_fixed',90,'waived',0.0);
INSERT INTO "test_runs" VALUES(24,14,'org/project','test_core.py::test_flaky',90,'flaky',0.032);
INSERT INTO "test_runs" VALUES(25,14,'org/project','test_core.py::test_weights',90,'skipped',0.014);
INSERT INTO "test_runs" VALUES(26,15,'org/project','CPU-Build',0,'passed',0.023);
INSERT INTO "test_runs" VALUES(27,16,'org/project','test_core.py::test_fixed',90,'waived',0.0);
INSERT INTO "test_runs" VALUES(28,16,'org/project','test_core.py::test_flaky',90,'passed',0.001);
INSERT INTO "test_runs" VALUES(29,16,'org/project','test_core.py::test_weights',90,'skipped',0.004);
INSERT INTO "test_runs" VALUES(30,17,'org/project','test_llama.py::test_works',90,'passed',0.005);
INSERT INTO "test_runs" VALUES(31,17,'org/project','test_llama.py::test_scale',90,'waived',0.085);
INSERT INTO "test_runs" VALUES(32,18,'org/project','test_long.py::test_size',90,'failed',0.103);
INSERT INTO "test_runs" VALUES(33,19,'org/project','test_long.py::test_size',90,'failed',0.12);
INSERT INTO "test_runs" VALUES(34,20,'org/project','CPU-Build',0,'passed',0.037);
CREATE TABLE waiver_grids (
	change_id INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	models TEXT NOT NULL, 
	cells TEXT NOT NULL, 
	CONSTRAINT pk_waiver_grids PRIMARY KEY (change_id), 
	CONSTRAINT fk_waiver_grids_change_id FOREIGN KEY(change_id) REFERENCES changes (id)
);
INSERT INTO "waiver_grids" VALUES(3,'1905c8416e620da50386ba81330af62283562420','@DAY+0@ 05:24:48.624855','{"llama":["*llama*"]}','[{"model":"llama","sm":90,"state":"partly waived","stages":["H100-PyTorch"],"lines":[3]},{"model":"llama","sm":100,"state":"partly waived","stages":["B200-PyTorch"],"lines":[3]}]');
CREATE TABLE waivers (
	id INTEGER NOT NULL, 
	change_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	facts TEXT NOT NULL, 
	first_seen_at DATETIME NOT NULL, 
	removed_at DATETIME, 
	CONSTRAINT pk_waivers PRIMARY KEY (id), 
	CONSTRAINT fk_waivers_change_id FOREIGN KEY(change_id) REFERENCES changes (id)
);
INSERT INTO "waivers" VALUES(1,3,'df056ed219ccdb5fe8e2c3b8483efc9e','{"line":2,"text":"full:sm90/test_core.py::test_fixed SKIP (https://example.org/bug/1) owner=@maintainer expires=2099-01-01","entry":"test_core.py::test_fixed","marker":"SKIP","reason":"https://example.org/bug/1","owner":"@maintainer","expires":"2099-01-01","model_patterns":[],"probed":["H100-PyTorch"],"unprobed":[]}','@DAY+0@ 05:23:58.454438',NULL);
INSERT INTO "waivers" VALUES(2,3,'0291229ab4ec091525dad73c121a8fc2','{"line":3,"text":"model:llama/test_llama.py::test_scale XFAIL (wrong scale) error=\"max error\"","entry":"test_llama.py::test_scale","marker":"XFAIL","reason":"wrong scale","owner":null,"expires":null,"model_patterns":["*llama*"],"probed":["H100-PyTorch"],"unprobed":["B200-PyTorch"]}','@DAY+0@ 05:23:58.454438',NULL);
INSERT INTO "waivers" VALUES(3,3,'82513478eabbfeb98ee1d8c9d184643a','{"line":4,"text":"test_long.py SKIP (too slow)","entry":"test_long.py","marker":"SKIP","reason":"too slow","owner":null,"expires":null,"model_patterns":[],"probed":["H100-PyTorch-Post-Merge"],"unprobed":[]}','@DAY+0@ 05:23:58.454438','@DAY+0@ 05:24:37.632690');
CREATE INDEX ix_changes_dirty ON changes (dirty);
CREATE INDEX ix_changes_repository_head ON changes (repository, head);
CREATE INDEX ix_forge_writes_at ON forge_writes (at);
CREATE INDEX ix_pauses_expires_at ON pauses (expires_at);
CREATE INDEX ix_inbox_change_id ON inbox (change_id);
CREATE INDEX ix_inbox_handled_at_change_id ON inbox (handled_at, change_id);
CREATE INDEX ix_outbox_change_id ON outbox (change_id);
CREATE INDEX ix_outbox_due_at ON outbox (due_at);
CREATE INDEX ix_pipelines_change_id_commit ON pipelines (change_id, "commit");
CREATE INDEX ix_pipelines_change_id_id ON pipelines (change_id, id);
CREATE INDEX ix_pipelines_change_id_state ON pipelines (change_id, state);
CREATE INDEX ix_pipelines_ended_at ON pipelines (ended_at);
CREATE INDEX ix_pipelines_state ON pipelines (state);
CREATE INDEX ix_sightings_change_id ON sightings (change_id);
CREATE INDEX ix_waivers_change_id_removed_at ON waivers (change_id, removed_at);
CREATE INDEX ix_jobs_change_id_state ON jobs (change_id, state);
CREATE INDEX ix_jobs_pipeline_id ON jobs (pipeline_id);
CREATE INDEX ix_jobs_state ON jobs (state);
CREATE INDEX ix_overrides_owed_on_id_paid_by_id ON overrides (owed_on_id, paid_by_id);
CREATE INDEX ix_overrides_paid_by_id ON overrides (paid_by_id);
CREATE INDEX ix_overrides_pipeline_id ON overrides (pipeline_id);
CREATE INDEX ix_probe_streaks_waiver_id_current ON probe_streaks (waiver_id, current);
CREATE INDEX ix_shards_pipeline_id ON shards (pipeline_id);
CREATE INDEX ix_outputs_created_at ON outputs (created_at);
CREATE INDEX ix_results_change_id_fingerprint ON results (change_id, fingerprint);
CREATE INDEX ix_results_job_id ON results (job_id);
CREATE INDEX ix_latest_results_result_id ON latest_results (result_id);
CREATE INDEX ix_needs_audited_id ON needs (audited_id);
CREATE INDEX ix_needs_base_job_id ON needs (base_job_id);
CREATE INDEX ix_needs_job_id ON needs (job_id);
CREATE INDEX ix_needs_result_id ON needs (result_id);
CREATE INDEX ix_needs_shard_id ON needs (shard_id);
CREATE INDEX ix_test_runs_repository_test_id ON test_runs (repository, test, id);
CREATE INDEX ix_test_runs_result_id ON test_runs (result_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('pipelines',11);
COMMIT;
