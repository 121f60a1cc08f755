from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0002_team_former_members"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="requeue_count",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="event",
            field=models.CharField(
                choices=[
                    ("signature-locked", "Signature Locked"),
                    ("cohort-deposited", "Cohort Deposited"),
                    ("cohort-accepted", "Cohort Accepted"),
                    ("cohort-rejected", "Cohort Rejected"),
                    ("cohort-decrypted", "Cohort Decrypted"),
                    ("cohort-destroyed", "Cohort Destroyed"),
                    ("custodian-added", "Custodian Added"),
                    ("custodian-removed", "Custodian Removed"),
                    ("minimum-set", "Minimum Set"),
                    ("plan-locked", "Plan Locked"),
                    ("plan-amended", "Plan Amended"),
                    ("study-withdrawn", "Study Withdrawn"),
                    ("embargo-lifted", "Embargo Lifted"),
                    ("unblinding-requested", "Unblinding Requested"),
                    ("unblinding-approved", "Unblinding Approved"),
                    ("unblinding-declined", "Unblinding Declined"),
                    ("study-unblinded", "Study Unblinded"),
                    ("evaluation-reported", "Evaluation Reported"),
                    ("evaluation-failed", "Evaluation Failed"),
                    ("evaluation-resumed", "Evaluation Resumed"),
                    ("reproduction-finished", "Reproduction Finished"),
                    ("review-signed", "Review Signed"),
                    ("publication-added", "Publication Added"),
                    ("key-rotated", "Key Rotated"),
                    ("rollback-accepted", "Rollback Accepted"),
                ],
                max_length=30,
            ),
        ),
    ]
