//go:build soak

package verify

import "testing"

func TestSoakJudgingIsVerified(t *testing.T) {
	defer func(usual uint64) { judgingSeeds = usual }(judgingSeeds)
	judgingSeeds = 20 * wayCount
	t.Run("honest", TestNoHonestWayOfJudgingRaisesAnAlarm)
	t.Run("routed", TestNoHonestWayOfJudgingRaisesAnAlarmBehindARepartition)
	t.Run("offsets", TestNoWayOfJudgingRaisesAnAlarmAfterLostOffsets)
	t.Run("loss", TestAnyOneLossIsFoundUnderEachWay)
	t.Run("repeat", TestAnyOneRepeatIsFoundUnderEachWay)
	t.Run("routed-fault", TestNoFaultBehindARepartitionGoesUnmentioned)
}
