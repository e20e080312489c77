package recovery

import (
	"context"

	"example.com/kafka-dedup/internal/stage"
)

// FromStore is the store on the local disk.
const FromStore Source = "store"

// storeSource opens what the disk has, or what a backup has just put there.
var storeSource = source{steps: storeSteps, load: (*replay).openStore}

func storeSteps(plan *Plan) []Step {
	if plan.Facts.Stored == nil || plan.Discard || plan.Backup != nil {
		return nil
	}
	return []Step{{Source: FromStore, Mark: new(plan.Facts.Stored.Position)}}
}

func (r *replay) openStore(context.Context) (err error) {
	if r.plan.Discard {
		r.Log.Info("the store is out of date, or from before a reset or resolution, and is replaced")
		if err := r.erase(); err != nil {
			return err
		}
	}
	if err := r.open(); err != nil {
		return err
	}
	r.discarded = stage.NewEffects(r.Spec, r.Number, &r.mark)
	r.stage, err = r.Spec.New(r.store)
	return err
}
