package main

const admin = "internal/admin"

var growth = []mutant{
	{"ids-stay-behind", never("ids-follow-keys"), test(admin, "TestIDsFollowTheKeysOfRealPartitioners")},
	{"few-keys-prove-a-hash", never("enough-keys"), test(admin, "TestKeysThatProveNoPartitioner")},
	{"misplaced-key-ignored", never("every-key-fits"), test(admin, "TestKeysThatProveNoPartitioner")},
	{"partition-0-freed-early", never("partition-0-last"), test(admin, "TestPartitionZeroIsFreedLast")},
	{"moved-ids-outlive-window", skip("moved-ids-expire"), test(admin, "TestMovedIDsKeepTheirWindow")},
	{"ids-from-a-window-ahead", instead("no-ids-from-a-window-ahead", "return false"), test(admin, "TestAPartitionThatIsBehindGetsNoLaterIDs")},
	{"backlog-overtaken", never("backlog-keeps-its-time"), test(admin, "TestAPartitionThatIsBehindGetsNoLaterIDs")},
	{"unread-judged-past-a-window", always("judge-one-window"), test(admin, "TestUnreadInputIsJudgedForOneWindow")},
}
